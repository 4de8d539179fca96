- hosts: all
  gather_facts: false
  ignore_errors: true
  vars:
    case: {about: language, passes: [first]}
    users: [{name: a, keys: [1, 2]}, {name: b, keys: []}]
  tasks:
    - {name: Items, debug: {msg: "{{ item }}"}, with_items: [[1, 2], 3, "{{ [4, [5]] }}"]}
    - {name: One item, debug: {msg: "{{ item }}"}, with_items: word}
    - {name: List, debug: {msg: "{{ item }}"}, with_list: [[1, 2], 3]}
    - {name: Dict, debug: {msg: "{{ item }}"}, with_dict: {a: 1, b: 2}}
    - {name: Nested, debug: {msg: "{{ item }}"}, with_nested: [[a, b], [1, 2]]}
    - {name: Together, debug: {msg: "{{ item }}"}, with_together: [[a, b], [1]]}
    - {name: Subelements, debug: {msg: "{{ [item.0.name, item.1] }}"}, with_subelements: ["{{ users }}", keys]}
    - {name: Sequence, debug: {msg: "{{ item }}"}, with_sequence: start=1 end=5 stride=2 format=n%02d}
    - {name: Indexed, debug: {msg: "{{ item }}"}, with_indexed_items: [a, b]}
    - {name: Glob, debug: {msg: "{{ item | basename }}"}, with_fileglob: tree/t*}
    - {name: Not a list, debug: , loop: word}
    - {name: Undefined, debug: , loop: "{{ nothing }}"}
    - {name: Undefined and skipped, debug: , with_items: "{{ nothing }}", when: nothing is defined}
    - {name: Empty, ping: , loop: [], register: empty}
    - {name: All skipped, ping: , loop: [1], when: false, register: skipped}
    - name: Control
      ping: {data: "{{ [letter, at] | join }}"}
      loop: [a, b, c]
      loop_control: {loop_var: letter, index_var: at, extended: true, label: "{{ at }}", pause: 0.01}
      register: controlled
    - {name: Break, debug: {msg: "{{ item }}"}, loop: [1, 2, 3], loop_control: {break_when: item == 2}}
    - {name: Sees the last result, ping: {data: "{{ last.ping | default('') ~ item }}"}, loop: [a, b], register: last}
    - {name: A failed item, command: "test {{ item }} = b", loop: [a, b], register: mixed}
    - {name: Nothing is set by a failed loop, set_fact: {lost: 1}, loop: [1, 2], failed_when: item == 2}
    - {name: Kept, debug: {msg: "{{ [lost | default('unset'), mixed is failed, mixed is changed, controlled.skipped] }}"}}
    - {name: Until, shell: echo >> /case/tries; wc -l < /case/tries, register: tries, until: tries.stdout | int == 3, delay: 0}
    - {name: Never, shell: echo >> /case/never, register: never, until: false, retries: 2, delay: 0}
    - {name: Retries alone, shell: echo >> /case/alone; test $(wc -l < /case/alone) = 2, register: alone, retries: 5, delay: 0}
    - {name: No retries, command: "true", register: once, until: false, retries: 0}
    - {name: Judged, command: "false", register: judged, failed_when: judged.rc > 1, changed_when: false}
    - {name: Hidden, command: echo secret, register: hidden, no_log: true}
    - {name: But registered, debug: {msg: "{{ hidden.stdout }}"}}
    - {name: Too slow, command: sleep 3, timeout: 1}
    - {name: A timeout is not judged or retried, shell: echo >> /case/slow; sleep 3, timeout: 1, retries: 2, delay: 0, failed_when: false}
    - {name: A failed sudo is, ping: , become: true, become_user: nosuch, failed_when: false}
    - {name: So is a missing file, include_vars: nothing.yml, failed_when: false}
    - {name: A broken judgement, command: echo kept, register: broken, failed_when: broken.nothing, no_log: true}
    - {name: Keeps the result, debug: {msg: "{{ [broken.stdout, broken.changed] }}"}}
    - {name: No delegate, ping: , delegate_to: "{{ '' }}"}
    - {name: Omitted delegate, ping: , delegate_to: "{{ omit }}"}
    - {name: Omitted message, debug: {msg: "{{ omit }}"}}
    - {name: Quiet, debug: {verbosity: 1}, register: quiet}
    - {name: Assertion, assert: {that: [true, 1 > 2]}, register: asserted}
