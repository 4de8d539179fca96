- hosts: "odd:&low"
  gather_facts: false
  vars:
    case: {about: language, nodes: 4, passes: [first], groups: {odd: [node1, node3], low: [node1, node2]}}
  tasks: &show
    - {name: Hosts, debug: {msg: "{{ [ansible_play_hosts, ansible_play_batch] }}"}, run_once: true}
- {hosts: "node4,odd", gather_facts: false, tasks: *show}
- {hosts: "all:!odd", gather_facts: false, tasks: *show}
- {hosts: "!low", gather_facts: false, tasks: *show}
- {hosts: "node*:!node1", gather_facts: false, tasks: *show}
- {hosts: "l*", gather_facts: false, tasks: *show}
- {hosts: "~node[23]", gather_facts: false, tasks: *show}
- {hosts: "all[1]", gather_facts: false, tasks: *show}
- {hosts: "all[-1]", gather_facts: false, tasks: *show}
- {hosts: "all[1:2]", gather_facts: false, tasks: *show}
- {hosts: "all[2:]", gather_facts: false, tasks: *show}
- {hosts: "all:!node*[1]", gather_facts: false, tasks: *show}
- {hosts: "ungrouped", gather_facts: false, tasks: *show}
- {hosts: "nobody", gather_facts: false, tasks: *show}
- {hosts: "all", gather_facts: false, order: reverse_inventory, tasks: *show}
- {hosts: "all", gather_facts: false, serial: 3, tasks: *show}
- {hosts: "all", gather_facts: false, serial: [1, 50%], tasks: *show}
- {hosts: "all", gather_facts: false, serial: 10%, tasks: *show}
- {hosts: [node2, node4], gather_facts: false, tasks: *show}
- import_playbook: language/plays/imported.yml
- {import_playbook: language/plays/imported.yml, vars: {target: odd, own: import}, when: inventory_hostname == 'node1'}

- hosts: localhost
  gather_facts: false
  tasks:
    - {name: Here, command: pwd, register: here}
- hosts: node1
  gather_facts: false
  tasks:
    - {name: Local action, local_action: command cat files/small, register: local}
    - {name: As a mapping, local_action: {module: stat, path: files/nothing}, register: local}
    - {name: Local connection, command: pwd, connection: local, register: local}
    - {name: From localhost, debug: {msg: "{{ hostvars.localhost.here.rc }}"}}

- hosts: all
  gather_facts: false
  serial: 2
  tasks:
    - {name: In turn, shell: "echo {{ ansible_play_batch | join }} >> /case/order", delegate_to: node1, notify: Note}
    - {meta: end_batch, when: "'node3' in ansible_play_batch"}
  handlers:
    - {name: Note, shell: echo handler >> /case/order, delegate_to: node1}

- hosts: low
  gather_facts: false
  strategy: free
  tasks:
    - {name: Node1 waits for node2, shell: "until [ -e /case/ahead ]; do sleep .1; done", when: inventory_hostname == 'node1', timeout: 30}
    - {name: Node2 gets ahead, command: touch /case/ahead, delegate_to: node1, when: inventory_hostname == 'node2', notify: Free}
  handlers:
    - {name: Free, debug: }

- hosts: all
  gather_facts: false
  serial: 2
  tasks:
    - {name: Only the first batch, debug: }
    - meta: end_play
    - {name: Never, debug: }

- hosts: all
  gather_facts: false
  serial: [3, 1]
  max_fail_percentage: 34
  tasks:
    - {name: One is borne, fail: , when: inventory_hostname == 'node1'}
    - {name: Two are not, fail: , when: inventory_hostname == 'node2'}
    - {name: Nobody is left, debug: }
