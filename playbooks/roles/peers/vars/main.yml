answers_here: "{{ ansible_play_hosts | map('extract', hostvars, ['recollection', 'stdout']) | list }}"
answers_outside: "{{ outside.results | default([]) | selectattr('stdout', 'defined') | list }}"
# Pairs of a node and what it printed.
answers: >-
  {{ ansible_play_hosts | zip(answers_here) | list
     + answers_outside | map(attribute='item') | zip(answers_outside | map(attribute='stdout')) | list }}
# Those that answered and have since failed, then those outside the limit.
nodes_left_out: >-
  {{ ansible_play_hosts_all | reject('in', ansible_play_hosts) | map('extract', hostvars)
     | selectattr('surveyed', 'defined') | map(attribute='inventory_hostname') | list
     + groups.all | reject('in', ansible_play_hosts_all) | list }}
key_line: '(?m)^(?:key |public |list/).*\n?'
key_lists_here: "{{ answers_here | unique | map('regex_findall', listed_node) | map('sort') | list }}"
listed_node: '(?m)^list/node (\S+)'
