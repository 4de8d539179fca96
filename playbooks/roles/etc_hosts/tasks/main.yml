# A host name that several nodes share, such as "ubuntu", names none of them.
- name: List the nodes' names
  set_fact:
    hosts_block: |
      {% set own = groups.all | map('extract', hostvars) | map(attribute='ansible_facts.hostname', default='') | list %}
      {% for name, peer in peers.items() if peer.address is match(is_address) and peer.address is not match(is_loopback) %}
      {% set hostname = hostvars[name].ansible_facts.hostname | default('') %}
      {% if not hostname %}
      {% set others = (recalled.get('names/' ~ peer.address, ['']) | last).split() %}
      {% elif own.count(hostname) == 1 and hostname not in peers and hostname != 'localhost' %}
      {% set others = [hostname] %}
      {% else %}
      {% set others = [] %}
      {% endif %}
      {% set names = ([name] + others | select('match', is_host_name) | list) | reject('match', is_address) | reject('==', 'localhost') | unique %}
      {% if names %}
      {{ peer.address }} {{ names | join(' ') }}
      {% endif %}
      {% endfor %}
  vars:
    is_address: '([0-9.]+|.*:.*)$'
    is_host_name: '[\w.-]+\Z'
    is_loopback: '127\.|::1$'
  run_once: true

# At the end, so that what the file says already still holds. In a container it cannot be replaced, only rewritten.
- name: Put the nodes in /etc/hosts
  blockinfile:
    path: /etc/hosts
    marker: "# {mark} clusterctl {{ clusterctl_cluster }}"
    block: "{{ hosts_block }}"
    unsafe_writes: true
  vars: {ansible_become: "{{ needs_sudo }}"}
  when: has_root and clusterctl_etc_hosts | bool

- name: Note that /etc/hosts needs root
  set_fact:
    left_undone: "{{ left_undone + ['/etc/hosts'] }}"
  when: not has_root and clusterctl_etc_hosts | bool and hosts_block | trim | length > 0
