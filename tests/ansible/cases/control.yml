- hosts: all
  gather_facts: false
  vars: {second: play, third: play, case: {about: language, nodes: 2}}
  pre_tasks:
    - {name: Before, command: "true", notify: [Second, First]}
  roles: [sample]
  tasks:
    - {name: Role defaults reach the play, debug: {msg: "{{ first }} {{ second }} {{ third }}"}}
    - {name: Some items, command: "true", loop: [1, 2], when: item > 1, register: some}
    - {name: No items, command: "true", loop: [], register: none_at_all}
    - {name: Skipped loop, command: "true", loop: "{{ undefined }}", when: false}
    - {name: Loop results, debug: {msg: "{{ [some.results | map(attribute='item') | list, some is changed, none_at_all is skipped] }}"}}
    - {name: Accumulate, set_fact: {sum: "{{ sum | default(0) + item }}"}, loop: [1, 2, 3]}
    - {name: Once, set_fact: {chosen: "{{ inventory_hostname }}"}, run_once: true}
    - {name: Delegated, command: hostname, delegate_to: node1, register: where, check_mode: false}
    - {name: Values, debug: {msg: "{{ [sum, chosen, where.stdout, hostvars.node2.sum, ansible_play_hosts, group_names] }}"}}
    - {name: Judged, shell: exit 2, register: two, failed_when: two.rc != 2, changed_when: [two.rc == 2, false]}
    - {name: Ignored, command: "false", ignore_errors: true, notify: Never}
    - {name: One item fails, assert: {that: item != 2, quiet: true}, loop: [1, 2, 3], ignore_errors: true}
    - {name: Not a truth value, debug: {}, when: "'text'", ignore_errors: true}
    - when: inventory_hostname == 'node2'
      vars: {first: block}
      block:
        - {name: In a block, debug: {msg: "{{ first }}"}}
        - {name: Notify then fail, command: "true", notify: First}
        - {name: Fail, fail: {msg: stop}}
    - {name: Survivors, debug: {msg: "{{ ansible_play_hosts }}"}}
    - {name: Never, debug: {}, tags: never}
  post_tasks:
    - {name: After, command: "true", notify: First}
  handlers:
    - {name: First, debug: {msg: first}}
    - {name: Second, command: "true", notify: Third}
    - {name: Third, command: "true", notify: First}
    - {name: Never, command: "true"}
- hosts: node1
  gather_facts: false
  tasks:
    - {name: Facts outlive the play and its variables do not, debug: {msg: "{{ [sum, second | default('gone')] }}"}}
    - {name: Fail everywhere, fail: {}}
- hosts: all
  tasks:
    - {name: Not reached, debug: {}}
