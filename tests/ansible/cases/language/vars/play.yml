{p_file: file, p_task: file, p_included: file}
