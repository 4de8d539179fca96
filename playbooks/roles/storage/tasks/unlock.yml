- name: Let root write in {{ share.path }} again
  command:
    argv: [chattr, -i, "{{ share.path }}/"]
  changed_when: false
  failed_when: false
  when: not needs_sudo
