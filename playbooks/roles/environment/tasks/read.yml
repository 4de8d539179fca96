- name: Check the definitions
  bootstrap_environments: {step: read}
  changed_when: false
  any_errors_fatal: true
