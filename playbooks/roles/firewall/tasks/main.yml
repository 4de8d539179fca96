- name: Check the firewall's variable
  fail:
    msg: Set clusterctl_open_firewall to true or false.
  when: clusterctl_open_firewall | string | lower not in ['true', 'false', 'yes', 'no']

- include_tasks: peers.yml
  when: active_firewalls | length > 0
