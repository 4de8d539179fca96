{base_var: base, shared_var: base}
