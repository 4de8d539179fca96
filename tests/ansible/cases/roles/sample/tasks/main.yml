- name: Role template
  template: {src: values.j2, dest: /case/values}
  notify: From the role
