{p_group: odd, p_host: odd, p_order: odd}
