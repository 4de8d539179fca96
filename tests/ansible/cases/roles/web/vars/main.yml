{shared_var: web}
