# The cluster has a key of its own. It is made on a node, and the controller never stores it.
- name: Look for ~/.ssh and the cluster's key
  stat:
    path: "{{ item }}"
    follow: true
    get_checksum: false
  loop: ["{{ login_home }}/.ssh", "{{ cluster_key }}", "{{ login_home }}/.ssh/config"]
  register: ssh_files

- name: Make ~/.ssh
  file:
    path: "{{ login_home }}/.ssh"
    state: directory
    mode: "0700"
  when: not ssh_files.results[0].stat.exists

- import_tasks: ../../../one_writer.yml
  vars: {shared_folder: "{{ login_home }}/.ssh"}

- name: Authorize your own key
  lineinfile:
    path: "{{ login_home }}/.ssh/authorized_keys"
    line: "{{ clusterctl_login_key }}"
    create: true
    mode: "0600"
  when: writes_here and clusterctl_login_key is truthy

- name: Logins still need the password
  debug:
    msg: You have no SSH key to install. Make one with ssh-keygen, and bootstrap again.
  when: clusterctl_login_key == ''

# A node that already has the key is preferred, so that adding a node never replaces it.
- name: Choose the node to take the key from
  set_fact:
    key_holder: >-
      {{ (ansible_play_hosts | map('extract', hostvars) | selectattr('ssh_files.results.1.stat.exists')
          | map(attribute='inventory_hostname') | list + ansible_play_hosts) | first }}
  run_once: true

- name: Make the cluster's key
  command:
    argv: [ssh-keygen, -q, -t, ed25519, -N, "", -C, "clusterctl-{{ clusterctl_cluster }}", -f, "{{ cluster_key }}"]
  when: inventory_hostname == key_holder and not ssh_files.results[1].stat.exists

- name: Share the cluster's key
  when: not ansible_check_mode or hostvars[key_holder].ssh_files.results[1].stat.exists
  block:
    - name: Read the cluster's key
      slurp:
        src: "{{ hostvars[key_holder].ansible_facts.env.HOME }}/.ssh/{{ cluster_key | basename }}{{ item }}"
      loop: ["", .pub]
      delegate_to: "{{ key_holder }}"
      run_once: true
      register: key_pair
      no_log: true

    - name: Install the cluster's key
      copy:
        content: "{{ key_pair.results[item.half].content | b64decode }}"
        dest: "{{ cluster_key }}{{ item.suffix }}"
        mode: "{{ item.mode }}"
      loop:
        - {half: 1, suffix: .pub, mode: "0644"}
        - {half: 0, suffix: "", mode: "0600"}
      when: writes_here
      no_log: true

    - name: Authorize the cluster's key
      lineinfile:
        path: "{{ login_home }}/.ssh/authorized_keys"
        line: "{{ key_pair.results[1].content | b64decode | trim }}"
        create: true
        mode: "0600"
      when: writes_here

# Once for all nodes: on each, this would cost the square of their number.
- name: Describe the nodes to each other
  set_fact:
    known_hosts_block: |
      {% for node in groups.all | map('extract', hostvars) %}
      {% for key in node.clusterctl_host_keys %}
      {% if node.clusterctl_peer_port == 22 %}
      {{ node.clusterctl_peer_address | lower }} {{ key }}
      {% else %}
      [{{ node.clusterctl_peer_address | lower }}]:{{ node.clusterctl_peer_port }} {{ key }}
      {% endif %}
      {% endfor %}
      {% endfor %}
    ssh_config_block: |
      {% set addresses = groups.all | map('extract', hostvars, 'clusterctl_peer_address') | list %}
      {% for node in groups.all | map('extract', hostvars) %}
      {% set name, address = node.inventory_hostname, node.clusterctl_peer_address %}
      {# OpenMPI drops the domain from a name before it calls ssh. #}
      {% set short = name if name is match('[0-9.]+$') else name.split('.')[0] %}
      Host {{ [name, short, address if addresses.count(address) == 1 else name] | unique | join(' ') }}
        HostName {{ address }}
        Port {{ node.clusterctl_peer_port }}
        User {{ node.ansible_user }}
        IdentityFile "@KEY@"
      {% endfor %}
  run_once: true

- name: Record the nodes' host keys
  blockinfile:
    path: "{{ login_home }}/.ssh/known_hosts"
    marker: "{{ cluster_marker }}"
    block: "{{ known_hosts_block }}"
    create: true
  when: writes_here

# ssh refuses a configuration that others can write, which a new one could be under a lax umask.
- name: Make ~/.ssh/config
  copy:
    content: ""
    dest: "{{ login_home }}/.ssh/config"
    mode: "0600"
    force: false
  when: writes_here and not ssh_files.results[2].stat.exists

# It goes at the end. ssh takes the first value that it finds, so the user's own settings still hold.
- name: Tell ssh how to reach each node
  blockinfile:
    path: "{{ login_home }}/.ssh/config"
    marker: "{{ cluster_marker }}"
    block: "{{ ssh_config_block | replace('@KEY@', cluster_key) }}"
    create: true
  when: writes_here
