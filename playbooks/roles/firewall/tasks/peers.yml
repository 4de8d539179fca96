- name: "{{ 'Let the other nodes through the firewall' if clusterctl_open_firewall | bool else 'Look at the firewall' }}"
  command:
    argv: "{{ [ansible_facts.python.executable, '-I', '-'] + other_addresses }}"
    stdin: "{{ lookup('file', 'trust.py') }}"
  environment:
    FIREWALLS: "{{ active_firewalls | join(' ') }}"
    CLUSTER: "{{ clusterctl_cluster }}"
    CHANGE: "{{ 'yes' if opens_firewall and not ansible_check_mode else '' }}"
  vars: {ansible_become: "{{ needs_sudo }}"}
  register: firewall_look
  changed_when: opens_firewall and firewall_look.rc == 0 and firewall_look.stdout | from_json | length > 0
  failed_when: opens_firewall and firewall_look.rc != 0
  check_mode: false
  when: has_root

- name: What changes in the firewall
  debug:
    msg: "{{ firewall_reports | join(' ') }}"
  when: opens_firewall and firewall_reports | length > 0

- name: A firewall is active
  debug:
    msg: >-
      {{ active_firewalls | join(' and ') }} is active. NCCL and Gloo listen on arbitrary ports, so a run on several nodes
      hangs unless it admits the other nodes on all of them. To have bootstrap see to that{{
      '' if has_root else ', with root' }}: -e clusterctl_open_firewall=true
  when:
    - not opens_firewall and other_addresses | length > 0
    - not has_root or firewall_look.rc != 0 or firewall_reports | select('search', 'would trust') | list | length > 0
