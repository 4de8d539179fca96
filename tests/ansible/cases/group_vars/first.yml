{p_order: first}
