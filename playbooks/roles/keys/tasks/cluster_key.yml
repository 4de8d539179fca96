# The cluster has a key of its own. It is made on a node, and the controller never stores it.
- name: Choose the cluster's key
  command:
    argv: ["{{ ansible_playbook_python }}", -IB, "{{ role_path }}/files/choose.py"]
    expand_argument_vars: false
    stdin: >-
      {%- set nodes = {} -%}
      {%- for name in groups.all -%}
      {%- set node = hostvars[name] -%}
      {%- set address = '%s:%s' % (node.ansible_host | default(name), node.ansible_port | default(22)) -%}
      {%- set _ = nodes.update({name: {'address': address, 'host_keys': node.clusterctl_host_keys}}) -%}
      {%- endfor -%}
      {{ {'answers': key_answers, 'comment': cluster_key_comment, 'nodes': nodes, 'answered': ansible_play_hosts} | to_json }}
  delegate_to: localhost
  connection: local
  run_once: true
  register: key_choosing
  changed_when: false
  check_mode: false

- name: Keep the choice
  set_fact:
    key_choice: "{{ key_choosing.stdout | from_json }}"
  run_once: true

- name: Leave a key of yours alone
  fail:
    msg: >-
      ~/.ssh/{{ cluster_key | basename }} is a key that bootstrap did not make. Move it, or give the inventory another 'name'.
  when: inventory_hostname in key_choice.foreign

- name: Fetch the cluster's key
  shell: |
    set -e
    if [ -z "$KEY" ]; then
      folder=$(mktemp -d "$FOLDER/.clusterctl-XXXXXX")
      trap 'rm -r "$folder"' EXIT
      KEY=$folder/key
      ssh-keygen -q -t ed25519 -N '' -C "$COMMENT" -f "$KEY"
    fi
    head -n 1 "$KEY.pub"
    cat "$KEY"
  environment: {KEY: "{{ key_choice.path }}", COMMENT: "{{ cluster_key_comment }}", FOLDER: "{{ login_home }}/.ssh"}
  delegate_to: "{{ key_choice.holder or inventory_hostname }}"
  run_once: true
  register: key_pair
  when: key_choice.holder is truthy or not ansible_check_mode
  changed_when: false
  failed_when: false
  check_mode: false
  no_log: true

- name: Check the cluster's key
  fail:
    msg: "The key could not be {{ 'read' if key_choice.holder else 'made' }}: {{ key_pair.stderr | default(key_pair.msg) }}"
  when: key_pair.rc | default(0) != 0

- name: Make the cluster's key
  assert: {that: true, quiet: true}
  changed_when: true
  run_once: true
  when: not key_choice.holder

# By the key itself, since one of the user's may have the same comment. And first, while the node still has it on file.
- name: Stop accepting the cluster's earlier key
  lineinfile:
    path: "{{ login_home }}/.ssh/authorized_keys"
    search_string: "{{ item }}"
    state: absent
  loop: "{{ key_choice.retired }}"
  loop_control: {label: "...{{ item[-8:] }}"}
  when: writes_here

- name: Share the cluster's key
  when: writes_here and key_pair.stdout is defined
  vars:
    public_half: "{{ key_pair.stdout_lines[0] }}"
  block:
    # The list comes last, since it is what makes a copy count.
    - name: Install the cluster's key
      copy:
        content: "{{ item.content }}\n"
        dest: "{{ cluster_key }}{{ item.suffix }}"
        mode: "{{ item.mode }}"
      loop:
        - {suffix: .pub, mode: "0644", content: "{{ public_half }}"}
        - {suffix: "", mode: "0600", content: "{{ key_pair.stdout_lines[1:] | join('\n') }}"}
        - {suffix: .nodes, mode: "0600", content: "{{ key_choice.list }}\nkey {{ public_half.split()[1] }}"}
      no_log: true

    - name: Authorize the cluster's key
      lineinfile:
        path: "{{ login_home }}/.ssh/authorized_keys"
        line: "{{ public_half }}"
        create: true
        mode: "0600"

- name: Nodes have left the cluster
  debug:
    msg: >-
      The earlier key was also for {{ key_choice.departed | join(', ') }}, so it is replaced.
      If that is another cluster which shares these nodes, give each inventory its own 'name'.
  run_once: true
  when: key_choice.departed | length > 0

- name: Look for other keys of bootstrap's
  shell: awk '$NF ~ /^clusterctl-/ { print $(NF - 1), $NF }' "$HOME/.ssh/authorized_keys"
  register: similar_keys
  changed_when: false
  when: key_choice.retired | length > 0 and not ansible_check_mode

- name: Other keys are still accepted
  debug:
    msg: >-
      ~/.ssh/authorized_keys also has {{ others | join(', ') }}. If that is left from an earlier bootstrap, or from an
      earlier name of this cluster, a node that has left may hold it: remove the line.
  vars:
    others: >-
      {{ similar_keys.stdout_lines | map('split') | rejectattr(0, '==', key_pair.stdout.split()[1]) | map('last') | list }}
  when: similar_keys.stdout is defined and others | length > 0

- name: Some nodes were not changed
  debug:
    msg: >-
      {{ 'Those that are down or outside the limit may still accept the earlier key, and not the new one. To replace it'
         if key_choice.retired else 'To tell those that are down or outside the limit of the new ones' }},
      run this without --limit: clusterctl bootstrap --tags peers
  run_once: true
  when: groups.all | length > ansible_play_hosts | length and key_choice.receivers | length > 0
