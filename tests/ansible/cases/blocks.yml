- hosts: all
  gather_facts: false
  vars: {case: {about: language, nodes: 3, passes: [first]}}
  tasks:
    - block:
        - {name: Node1 fails, fail: {msg: why}, when: inventory_hostname == 'node1'}
        - {name: The others go on, debug: {msg: "{{ ansible_play_hosts_all }}"}}
      rescue:
        - {name: Rescue, debug: {msg: "{{ [ansible_failed_task.name, ansible_failed_task.action, ansible_failed_result.msg] }}"}}
      always:
        - {name: Always, debug: {msg: "{{ ansible_play_hosts }}"}}
    - block:
        - block:
            - {name: Inner failure, fail: }
            - {name: Not reached, debug: }
          always:
            - {name: Inner always, debug: }
        - {name: Not reached either, debug: }
      rescue:
        - {name: Outer rescue, debug: }
    - block:
        - block:
            - {name: Fails twice, fail: }
          rescue:
            - {name: Rescue fails, fail: {msg: again}}
            - {name: After the failed rescue, debug: }
      rescue:
        - {name: Second rescue, debug: {msg: "{{ ansible_failed_result.msg }}"}}
    - block:
        - {name: Ignored in a block, fail: }
      rescue:
        - {name: Not rescued, debug: }
      ignore_errors: true
    - when: false
      block:
        - {name: Skipped block, debug: }
      always:
        - {name: Skipped always, debug: }
    - block:
        - {name: Undefined, debug: {msg: "{{ nothing }}"}, when: inventory_hostname == 'node3'}
      always:
        - {name: Cleaning up, debug: }
    - {name: Left, debug: {msg: "{{ [ansible_play_hosts, ansible_play_batch] }}"}}
    - {meta: end_host, when: inventory_hostname == 'node2'}
    - {name: Last of the play, debug: {msg: "{{ ansible_play_hosts }}"}}

- hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - {name: Next play, debug: {msg: "{{ ansible_play_hosts }}"}}
    - block:
        - {name: Fatal, fail: , when: inventory_hostname == 'node2'}
      always:
        - {name: Always after the fatal error, debug: }
    - {name: Nobody, debug: }

- hosts: all
  gather_facts: false
  tasks:
    - {name: Nobody again, debug: }
