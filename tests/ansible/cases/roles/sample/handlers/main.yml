- name: From the role
  debug: {msg: role handler}
