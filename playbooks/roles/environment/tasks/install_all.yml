- import_tasks: ../../../one_writer.yml
  vars: {shared_folder: "{{ login_home }}/clusterctl/envs"}

- include_tasks: install.yml
  loop: "{{ environments_plan.work }}"
  loop_control: {loop_var: work, label: "{{ work.name }}"}

- import_tasks: compare.yml

- name: Check that the nodes agree
  fail:
    msg: "{{ environments_plan.reasons[inventory_hostname] | join('\n') }}\nRun bootstrap again to put that right."
  when: inventory_hostname in environments_plan.reasons
