by_child_file: gpu-a
by_host: gpu-a
folder_or_file: folder
