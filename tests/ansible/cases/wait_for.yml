- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      ignore: [elapsed] # A time.
      passes: [check, first]
      prepare: printf 'starting\nready on 8000\n' > /case/log
  tasks:
    - {name: Open port, wait_for: {port: 22}, register: r}
    - {name: Greeting, wait_for: {port: 22, search_regex: "^(SSH)-(?P<version>2.0)"}, register: r}
    - {name: Closed port, wait_for: {port: 8001, state: stopped}, register: r}
    - {name: Never opens, wait_for: {port: 8001, timeout: 1, msg: No luck}, register: late}
    - {name: Own message, debug: {msg: "{{ late.msg if late is failed else '' }}"}}
    - {name: Drained, wait_for: {port: 8001, state: drained}, register: r}
    - {name: File, wait_for: {path: /case/log}, register: r}
    - {name: Text, wait_for: {path: /case/log, search_regex: '^(\w+) on (?P<port>\d+)$'}, register: r}
    - {name: No such text, wait_for: {path: /case/log, search_regex: failed, timeout: 1}, register: r}
    - {name: Absent, wait_for: {path: /case/never, state: absent}, register: r}
    - {name: Never absent, wait_for: {path: /case/log, state: absent, search_regex: failed, timeout: 1}, register: r}
    - {name: Only time, wait_for: {timeout: 0}, register: r}
    - {name: Port and path, wait_for: {port: 22, path: /case/log}}
    - {name: A stopped path, wait_for: {path: /case/log, state: stopped}}
    - {name: Bad pattern, wait_for: {path: /case/log, search_regex: "("}}
