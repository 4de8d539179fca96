# The definitions were first read before any driver was installed. Which torch they get depends on it.
- name: Look at the GPUs
  command: &look_at_gpus
    argv: "{{ environments_on_node + ['gpus'] }}"
    expand_argument_vars: false
    stdin: "{{ {'sources': environments_read.sources, 'root': root} | to_json }}"
  vars: {root: "{{ environments_root }}"}
  register: environments_gpus
  check_mode: false
  changed_when: false

# A node that is added with --limit gets the build that the others have.
- name: Look at the GPUs outside the limit
  command: *look_at_gpus
  vars:
    root: ~/clusterctl
    wants_torch: "{{ environments_read.setups | map(attribute='definitions') | to_json is search('torch==') }}"
    torches: "{{ ansible_play_hosts | map('extract', hostvars, ['environments_gpus', 'stdout']) | map('from_json') | map(attribute='torch') }}"
  loop: "{{ environments_outsiders[:3] if wants_torch and torches | reject | list else [] }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: environments_gpus_outside
  ignore_unreachable: true
  check_mode: false
  changed_when: false
  failed_when: false

- name: Keep what the GPUs are
  set_fact:
    environments_gpus_of: >-
      {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, ['environments_gpus', 'stdout'])))
         | combine(answers | items2dict(key_name='item', value_name='stdout')) }}
  vars:
    answers: >-
      {{ environments_gpus_outside.results | default([]) | selectattr('rc', 'defined') | selectattr('rc', '==', 0) | list }}
  run_once: true

- include_tasks: read.yml
  vars:
    found: "{{ environments_gpus_of.values() | unique | map('from_json') | list }}"
  when: found | selectattr('driver') | list | length > 0 or found | map(attribute='torch') | to_json is search('[+]cu')
