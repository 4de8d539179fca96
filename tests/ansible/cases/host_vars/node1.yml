{p_host: node1, p_lazy: "{{ p_host }}!"}
