by_child_file: gpu-b
ansible_group_priority: 9
