by_all_file: all-file
by_parent_file: all-file
ansible_user: ubuntu
