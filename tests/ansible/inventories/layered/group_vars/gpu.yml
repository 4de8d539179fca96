folder_or_file: file
