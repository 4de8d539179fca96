- name: Try torch on the GPUs
  bootstrap_environments: {step: verify}
  changed_when: false
  when: clusterctl_torch_check | bool and environments_node_has_gpus and not ansible_check_mode
