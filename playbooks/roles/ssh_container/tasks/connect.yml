# Each container has one key, by which it is known both as a host and as a client.
- name: Read what was written before
  set_fact:
    earlier_inventory: "{{ lookup('file', container_inventory) if container_inventory is file else container_inventory_mark }}"
    earlier_keys: "{{ lookup('file', container_register) if container_register is file else '' }}"
  run_once: true

- name: Leave an inventory of yours alone
  fail:
    msg: "{{ container_inventory }} is a file of yours. Move it, or set clusterctl_ssh_container_inventory."
  when: not earlier_inventory.startswith(container_inventory_mark)

# Those that are down, or outside --limit, stay as they were recorded.
- name: List the containers
  set_fact:
    container_logins: >-
      {% set logins = {} -%}
      {% set recorded = {} -%}
      {% for alias, key, port in earlier_keys | regex_findall('(?m)^(\S+) (ssh-ed25519 \S+) port=(\d+)$') -%}
      {%   set _ = recorded.update({alias: {'key': key, 'port': port | int}}) -%}
      {% endfor -%}
      {% for name in groups.all -%}
      {%   set login = hostvars[name].container_login | default(recorded.get(name | lower ~ container_alias_suffix)) -%}
      {%   set _ = logins.update({name: login} if login else {}) -%}
      {% endfor -%}
      {{ logins }}
  run_once: true

- name: Describe the containers to each other
  set_fact:
    container_peers: "{{ lookup('template', 'peers.j2') }}"
  run_once: true

# Without the clusters' keys: one that is replaced on the node would go on opening the container.
- name: Read who may log in to the node
  shell: |
    cd "$FOLDER" && awk '
      FILENAME != "authorized_keys" { if ($3 ~ /^clusterctl-/) ours[$2]; next }
      !($2 in ours)' $(ls clusterctl_*.pub 2>/dev/null) authorized_keys 2>/dev/null
    true
  environment: {FOLDER: "{{ login_home }}/.ssh"}
  vars: {ansible_become: false}
  register: login_keys
  changed_when: false
  check_mode: false

- name: Let you and the other containers in
  command:
    argv: >-
      {{ in_container + [clusterctl_ssh_container_name, 'sh', '-c', lookup('file', 'configure.sh'), 'sh',
                         ansible_check_mode | string, container_login.port | string, inventory_hostname] }}
    stdin: |
      {{ container_peers }}
      {% for key in login_keys.stdout_lines + container_keys %}
      authorized_keys {{ key | trim }}
      {% endfor %}
    expand_argument_vars: false
  register: container_configured
  changed_when: "'changed' in container_configured.stdout_lines"
  check_mode: false

- name: Write the containers' inventory
  delegate_to: localhost
  run_once: true
  vars: {ansible_become: false}
  block:
    - import_tasks: ../../../read_inventory.yml

    - name: Record the containers' host keys
      copy:
        dest: "{{ container_register }}"
        content: |
          {% for name, login in container_logins.items() %}
          {{ name | lower }}{{ container_alias_suffix }} {{ login.key }} port={{ login.port }}
          {% endfor %}

    - name: Write the inventory that reaches into them
      template:
        src: inventory.j2
        dest: "{{ container_inventory }}"
      register: container_inventory_written

    - name: The containers are ready
      debug:
        msg: "Work in them with: clusterctl ssh -i {{ container_inventory | quote }} {{ container_logins | first }}"
      when: container_inventory_written is changed and not ansible_check_mode
