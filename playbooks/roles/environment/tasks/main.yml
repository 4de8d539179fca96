# Bootstrap has done this at its start, before any driver was installed. A playbook of your own may not have.
- import_tasks: read.yml

- name: Look at the GPUs
  bootstrap_environments: {step: inspect_gpus}
  changed_when: false

- name: Look at the GPUs outside the limit
  bootstrap_environments: {step: inspect_gpus, name: "{{ item }}"}
  <<: &on_outsiders
    loop: "{{ environments_outsiders }}"
    delegate_to: "{{ item }}"
    run_once: true
    ignore_unreachable: true
    changed_when: false
    failed_when: false

- name: Choose the builds of torch
  bootstrap_environments: {step: choose_torch}
  changed_when: false
  run_once: true

- import_tasks: compare.yml

- include_tasks: ../../../install.yml
  vars: {wanted: "{{ environments_status.missing }}"}
  when: environments_status.missing | length > 0

- name: Ask nodes outside the limit for their versions
  bootstrap_environments: {step: inspect, name: "{{ item }}"}
  <<: *on_outsiders
  when: environments_plan.work | length > 0

# Again, with those versions. Or a system package may have been the interpreter that was missing.
- include_tasks: compare.yml
  when: (environments_plan.work and environments_outsiders or environments_plan.problems) | length > 0

- name: What the environments need
  debug:
    msg: "{{ environments_plan.reasons[inventory_hostname] | join('\n') }}"
  when: inventory_hostname in environments_plan.reasons
  changed_when: ansible_check_mode

- include_tasks: install_all.yml
  when: environments_plan.work | length > 0 and not ansible_check_mode

- name: Versions that differ
  debug:
    msg: "{{ environments_plan.notes[inventory_hostname] | join('\n') }}"
  when: inventory_hostname in environments_plan.notes

- name: Check that every environment can be made
  fail:
    msg: "{{ environments_plan.problems[inventory_hostname] | join('\n') }}"
  when: inventory_hostname in environments_plan.problems and not (ansible_check_mode and environments_status.missing)
