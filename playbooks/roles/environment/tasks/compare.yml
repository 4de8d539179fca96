- name: Look at the environments
  bootstrap_environments: {step: inspect}
  changed_when: false
  register: environments_status

- name: Compare the nodes with each other
  bootstrap_environments: {step: compare}
  changed_when: false
  run_once: true
  register: environments_plan
