by_parent_file: cluster-file
by_child_file: cluster-file
