- hosts: all
  gather_facts: false
  vars: {case: {about: language, nodes: 3, passes: [first]}, service: web}
  roles:
    - {role: sample, when: gate | default(true)}
  tasks:
    - {name: Topic, debug: , changed_when: true, notify: [topic, "Restart web", "sample : From the role"]}
    - {name: Close the gate, set_fact: {gate: false}}
    - meta: flush_handlers
    - {name: Twice, debug: , changed_when: true, notify: Twin, loop: [1, 2]}
    - {name: Chain, debug: , changed_when: inventory_hostname == 'node1', notify: Middle}
    - {meta: flush_handlers, when: inventory_hostname == 'node2'}
    - {name: Between flushes, debug: }
    - meta: flush_handlers
    - {name: After the flush, debug: }
    - notify: Included
      block:
        - {name: The block notifies, debug: , changed_when: true}
    - block:
        - {name: Notify one that fails, debug: , changed_when: true, notify: Broken}
        - meta: flush_handlers
      rescue:
        - {name: A handler is rescued, debug: }
    - {name: By item, debug: , changed_when: item == 'Late', notify: "{{ item }}", loop: [Late]}
  handlers:
    - {name: Early, debug: }
    - {name: Listener one, debug: , listen: topic}
    - {name: Listener two, debug: , listen: [other, topic]}
    - {name: "Restart {{ service }}", debug: }
    - {name: Twin, debug: {msg: first}}
    - {name: Twin, debug: {msg: second}}
    - {name: Middle, debug: , changed_when: true, notify: [Early, Late]}
    - {name: Late, debug: }
    - {name: Included, include_tasks: language/tasks/leaf.yml}
    - {name: Broken, fail: }

- {hosts: node1, gather_facts: false, roles: [docker, toolkit, docker]}
- {hosts: node1, gather_facts: false, tasks: [{name: One, include_role: name=docker}, {name: Two, include_role: name=toolkit}]}

- hosts: all
  gather_facts: false
  force_handlers: true
  tasks:
    - {name: Notify before failing, debug: , changed_when: true, notify: Forced}
    - {name: Fail on one, fail: , when: inventory_hostname == 'node3'}
    - {name: The other goes on, debug: }
  handlers:
    - {name: Forced, debug: }

- hosts: all
  gather_facts: false
  tasks:
    - any_errors_fatal: true
      block:
        - {name: Fatal for all, fail: , when: inventory_hostname == 'node2'}
        - {name: After the fatal error, debug: }
      rescue:
        - {name: All are rescued again, debug: }
