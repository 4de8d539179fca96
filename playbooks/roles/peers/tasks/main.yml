# What the keys, /etc/hosts and the hostfiles are written from. It changes nothing, and sets:
#   key_answers  pairs of a node and its report on its key
#   recalled     what earlier bootstraps wrote about the nodes, as {"slots/NAME": [VALUE], ...}
#   peers        each node's {address, port}
- name: Look for the cluster's key, and for what was known of the nodes
  shell: "{{ lookup('file', 'recall.sh') }}"
  environment: &cluster {CLUSTER: "{{ clusterctl_cluster }}"}
  register: recollection
  changed_when: false
  check_mode: false

# Otherwise new nodes that are bootstrapped by themselves would make a second key.
- name: Ask the other nodes for the cluster's key
  shell: "{{ lookup('file', 'recall.sh') }}"
  environment: *cluster
  delegate_to: "{{ item }}"
  loop: "{{ nodes_left_out if nodes_left_out and groups.all | sort not in key_lists_here else [] }}"
  loop_control:
    break_when: outside.stdout | default('') is match('key ')
  run_once: true
  register: outside
  changed_when: false
  check_mode: false
  ignore_errors: true
  ignore_unreachable: true

- name: Gather the nodes' answers
  set_fact:
    key_answers: >-
      {{ answers | map('first') | zip(answers | map('last') | map('regex_findall', key_line) | map('join')) | list }}
    recalled: >-
      {%- set found = {} -%}
      {%- for answer in answers | map('last') | map('regex_replace', key_line, '') | unique -%}
      {%- for words in answer.splitlines() | map('split', ' ', 1) if words | length == 2 -%}
      {%- set _ = found.update({words[0]: (found.get(words[0], []) + [words[1]]) | unique}) -%}
      {%- endfor -%}
      {%- endfor -%}
      {{ found }}
  run_once: true

# Of a node that did not answer the inventory tells little: behind NAT, its peers dial another address and port.
- name: Work out where the nodes reach each other
  set_fact:
    peers: >-
      {%- set found = {} -%}
      {%- for name in groups.all -%}
      {%- set node = hostvars[name] -%}
      {%- set address, port = node.clusterctl_peer_address, node.clusterctl_peer_port -%}
      {%- if 'env' not in node.ansible_facts | default({}) -%}
      {%- set has_cluster_address = address != node.ansible_host | default(name) -%}
      {%- set address = address if has_cluster_address else recalled.get('address/' ~ name, [address]) | last -%}
      {%- set port = recalled.get('port/' ~ name, [port]) | last | int -%}
      {%- endif -%}
      {%- set _ = found.update({name: {'address': address, 'port': port}}) -%}
      {%- endfor -%}
      {{ found }}
  run_once: true
