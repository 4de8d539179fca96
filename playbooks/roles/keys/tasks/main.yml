- name: Look for ~/.ssh
  stat:
    path: "{{ item }}"
    follow: true
    get_checksum: false
  loop: ["{{ login_home }}/.ssh", "{{ login_home }}/.ssh/config"]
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

- import_tasks: cluster_key.yml

# Once for all nodes: on each, this would cost the square of their number.
- name: Describe the nodes to each other
  set_fact:
    known_hosts_block: |
      {% for name, peer in peers.items() %}
      {% set port = hostvars[name].sshd_new_port | default(peer.port) %}
      {% set entry = (peer.address if port == 22 else '[%s]:%d' % (peer.address, port)) | lower %}
      {% for key in hostvars[name].clusterctl_host_keys or recalled.get('keys/' ~ entry, []) %}
      {{ entry }} {{ key }}
      {% endfor %}
      {% endfor %}
    ssh_config_block: |
      {% set addresses = peers.values() | map(attribute='address') | list %}
      {% for name, peer in peers.items() %}
      {% set node, address = hostvars[name], peer.address %}
      {# OpenMPI drops the domain from a name before it calls ssh. #}
      {% set short = name if name is match('[0-9.]+$') else name.split('.')[0] %}
      Host {{ [name, short, address if addresses.count(address) == 1 else name] | unique | join(' ') }}
        HostName {{ address }}
        Port {{ node.sshd_new_port | default(peer.port) }}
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
  when: writes_here and not ssh_files.results[1].stat.exists

# It goes at the end. ssh takes the first value that it finds, so the user's own settings still hold.
- name: Tell ssh how to reach each node
  blockinfile:
    path: "{{ login_home }}/.ssh/config"
    marker: "{{ cluster_marker }}"
    block: "{{ ssh_config_block | replace('@KEY@', cluster_key_in_config) }}"
    create: true
  when: writes_here
