- name: Try torch on the GPUs
  when:
    - clusterctl_torch_check | bool and not ansible_check_mode
    - environments_node_has_gpus and environments_setup.definitions | length > 0
  block:
    - name: Try torch on the GPUs
      command:
        argv: "{{ environments_on_node + ['verify'] }}"
        expand_argument_vars: false
        stdin: "{{ request | to_json }}"
      vars:
        request:
          sources: "{{ environments_read.sources }}"
          root: "{{ environments_root }}"
          setup: "{{ environments_setup }}"
          trial: "{{ environments_read.sources['environments.torch_trial'] }}"
      register: environments_trial
      changed_when: false

    - name: torch cannot use the GPUs
      fail:
        msg: "{{ environments_trial.stdout | from_json | join('\n') }}"
      when: environments_trial.stdout | from_json | length > 0
