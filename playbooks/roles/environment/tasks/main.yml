# Bootstrap has done this at its start. A playbook of your own may not have.
- include_tasks: read.yml
  when: environments_read is not defined

- name: Bring the environments up to date
  when: environments_read.setups | selectattr('definitions') | list | length > 0
  block:
    - import_tasks: gpus.yml

    - import_tasks: compare.yml

    - include_tasks: ../../../install.yml
      vars:
        wanted: "{{ environments_lack }}"
      when: environments_lack | length > 0

    - include_tasks: outside_limit.yml
      when: environments_plan.work | length > 0 and environments_outsiders | length > 0

    # With what those said. Or a system package may have been the interpreter that was missing.
    - include_tasks: compare.yml
      when: environments_outside is defined or environments_plan.problems | length > 0

    - name: What the environments need
      debug:
        msg: "{{ environments_plan.reasons[inventory_hostname] | join('\n') }}"
      when: inventory_hostname in environments_plan.reasons
      changed_when: ansible_check_mode

    - include_tasks: make_all.yml
      when: environments_plan.work | length > 0 and not ansible_check_mode

    - name: Versions that differ
      debug:
        msg: "{{ environments_plan.notes[inventory_hostname] | join('\n') }}"
      when: inventory_hostname in environments_plan.notes

    - name: Check that every environment can be made
      fail:
        msg: "{{ environments_plan.problems[inventory_hostname] | join('\n') }}"
      when: inventory_hostname in environments_plan.problems and not (ansible_check_mode and environments_lack)
