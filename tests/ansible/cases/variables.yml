- hosts: all
  vars:
    case:
      about: language
      nodes: 2
      passes: [check, first]
      groups: {odd: [node1], first: [node1], meek: [node2]}
      extra: [p_extra=extra p_words='two words', '{"p_json": [1, true]}']
    p_play: play
    p_file: play
  vars_files:
    - language/vars/play.yml
    - [language/vars/missing.yml, "language/vars/{{ ansible_os_family }}.yml"]
  environment: {FROM_FACT: "{{ ansible_env.HOME }}"}
  module_defaults:
    ansible.builtin.ping: {data: default}
  tasks:
    - {name: Facts, set_fact: {p_fact: fact, p_extra: fact, "p_{{ 'key' }}": 1, cacheable: false}}
    - {name: Include, include_vars: language/vars/included.yml}
    - vars: {p_task: block, p_block: block}
      block:
        - name: Precedence
          vars: {p_task: task, p_included: task}
          debug:
            msg: >-
              {{ [p_all, p_group, p_host, p_play, p_file, p_block, p_task, p_included, p_fact, p_extra, p_words, p_json,
                  p_order | default(0), p_folder | default(0), p_key, by_family] }}
    - name: Other nodes
      debug:
        msg: >-
          {{ [hostvars.node1.p_lazy, hostvars.node1.p_play, hostvars.node2.p_extra, hostvars.node2.ansible_hostname,
              hostvars.node2.ansible_facts.hostname, hostvars.node1.group_names, hostvars | list, 'node9' in hostvars] }}
    - {name: A whole entry, debug: {msg: "{{ (hostvars.node1 | to_json | from_json).p_lazy }}"}}
    - name: Special
      debug:
        msg: >-
          {{ [groups, group_names, inventory_hostname_short, playbook_dir, ansible_check_mode, ansible_diff_mode,
              ansible_run_tags, ansible_version.minor, ansible_connection, ansible_limit is defined] }}
    - {name: Become by variable, shell: id -un, become: false, check_mode: false, register: who}
    - {name: Environment, shell: test -n "$FROM_FACT", check_mode: false}
    - {name: Module defaults, ping: , register: pinged}
    - {name: Overridden, ping: data=given, register: pinged}
    - {name: Omitted, ping: {data: "{{ nothing | default(omit) }}"}, register: pinged}
    - {name: Delegated facts, set_fact: {p_gift: "{{ inventory_hostname }}"}, delegate_to: node2, delegate_facts: true, run_once: true}
    - {name: Gift, debug: {msg: "{{ p_gift | default('none') }}"}}
    - {name: The delegate's become, command: id -un, delegate_to: node1, check_mode: false, register: who}
    - meta: clear_facts
    - {name: Cleared, debug: {msg: "{{ [ansible_hostname is defined, p_fact is defined] }}"}}
