{p_json: file}
