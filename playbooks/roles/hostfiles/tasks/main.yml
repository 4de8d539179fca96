# A node that could not be asked is taken to be like the first one that could.
- name: List the nodes that train
  set_fact:
    slots_lines: |
      {% for node in groups.all | map('extract', hostvars) %}
      {% set slots = node.clusterctl_slots | default(clusterctl_slots | default(1) or 1) %}
      {% if slots > 0 %}
      {{ node.inventory_hostname }} slots={{ slots }}
      {% endif %}
      {% endfor %}
  run_once: true

- name: Make the hostfiles' folder
  file:
    path: "{{ login_home }}/clusterctl/hostfiles"
    state: directory

- import_tasks: ../../../one_writer.yml
  vars: {shared_folder: "{{ login_home }}/clusterctl/hostfiles"}

- name: Write the hostfiles in ~/clusterctl/hostfiles
  copy:
    content: "{{ item.value }}"
    dest: "{{ login_home }}/clusterctl/hostfiles/{{ item.key }}"
  loop:
    - {key: deepspeed, value: "{{ slots_lines }}"}
    - {key: openmpi, value: "{{ slots_lines }}"}
    - {key: pdsh, value: "{% for name in groups.all %}{{ name }}\n{% endfor %}"}
  when: writes_here
