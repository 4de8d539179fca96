- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case: {about: language, passes: [first]}
    version: "12.10"
    nested: {a: "{{ version }}"}
    broken: "{{ nothing }}"
    partly: {good: 1, bad: "{{ nothing }}", worse: "{{ 1 / 0 }}"}
    found: []
    folder: templating
    users: [{name: ann, keys: [a, b], more: {l: [1]}}, {name: bob, keys: [c], more: {l: [2]}}]
  tasks:
    - name: Passwords
      debug:
        msg:
          - "{{ lookup('password', '/dev/null', seed='a') }}"
          - "{{ lookup('password', '/dev/null length=8 chars=digits seed=b') }}"
          - "{{ lookup('password', '/dev/null', chars=['ascii_lowercase', '!'], length=5, seed='c') }}"
          - "{{ lookup('password', '/dev/null chars=ab,,digits seed=b') }}"
          - "{{ lookup('password', '/dev/null chars=punctuation seed=b') }}"
          - "{{ lookup('password', '/dev/null') | length }}"
          - "{{ lookup('password', '/dev/null', chars='digits,ab', seed='b') }}"
          - "{{ lookup('password', '/dev/null encrypt=md5_crypt') | length }}"
    - name: Templates
      debug:
        msg:
          - "{{ lookup('template', 'templating/page.j2', template_vars={'extra': 1}) }}"
          - "{{ lookup('template', 'templating/header.j2') }}"
          - "{{ lookup('template', 'templating/list.j2') }}"
          - "{{ lookup('template', 'templating/json.j2') }}"
          - "{{ lookup('template', 'templating/empty.j2') }}"
          - "{% set n = 5 %}{{ lookup('template', 'templating/part.j2') }} {{ lookup('vars', 'n', default='unseen') }}"
          - "{{ lookup('template', 'templating/nothing.j2') }}"
          - "{{ lookup('template', 'templating/none.j2') }}"
    - name: First found
      debug:
        msg:
          - "{{ q('first_found', 'templating/padded.txt', skip=true) }}"
          - "{{ lookup('first_found', ['absent', 'files/templating/padded.txt']) | basename }}"
          - "{{ lookup('first_found', {'files': ['absent', 'a.conf'], 'paths': ['no', 'files/templating/tree']}) | basename }}"
          - "{{ lookup('first_found', 'absent', skip=true) }}"
          - "{{ q('first_found', files=['absent'], skip=true) }}"
          - "{{ lookup('first_found', 'a.conf', paths=['files/templating/tree']) | basename }}"
          - "{{ lookup('first_found', {'files': ['files/{{ folder }}/padded.txt']}) | basename }}"
    - name: Files
      debug:
        msg:
          - "{{ lookup('file', 'templating/padded.txt') }}"
          - "{{ lookup('file', 'templating/padded.txt', lstrip=true, rstrip=false) }}"
          - "{{ lookup('unvault', 'templating/padded.txt') }}"
          - "{{ lookup('file', 'absent', errors='ignore') }}"
          - "{{ q('file', 'absent', errors='ignore') }}"
          - "{{ lookup('file', nothing) | default('u') }}"
          - "{{ lookup('file', '{{ folder }}/tree/a.conf') }}"
          - "{{ q('fileglob', 'templating/tree/*') | map('basename') }}"
          - "{{ lookup('fileglob', 'absent/*') }}"
          - "{{ q('fileglob', 'templating/*/*.conf') }}"
          - "{{ q('community.general.filetree', 'templating/tree') | map('dict2items') | map('map', attribute='key') | map('sort') }}"
          - "{{ q('community.general.filetree', 'templating/tree/') | map(attribute='path') | sort }}"
          - "{{ q('community.general.filetree', 'templating/tree/') | map(attribute='root') | unique }}"
          - "{{ lookup('ini', 'count', section='gpu', file='templating/settings.ini') }}"
          - "{{ lookup('ini', 'kind2 section=gpu file=templating/settings.ini') }}"
          - "{{ lookup('ini', 'k.*', section='gpu', file='templating/settings.ini', re=true) }}"
          - "{{ lookup('ini', 'no', section='gpu', file='templating/settings.ini', default='d') }}"
          - "{{ lookup('ini', 'user.name', type='properties', file='templating/settings.properties') }}"
    - name: The environment and commands
      debug:
        msg:
          - "{{ lookup('env', 'NOT_SET') }}"
          - "{{ lookup('env', 'NOT_SET', default='d') }}"
          - "{{ lookup('env', 'NOT_SET', default=undef()) | default('u') }}"
          - "{{ lookup('ansible.builtin.env', 'NOT_SET', 'NOR_THIS') }}"
          - "{{ q('env', 'NOT_SET') }}"
          - "{{ lookup('env', 'NOT_SET', default='{{ folder }}') }}"
          - "{{ lookup('pipe', 'echo a; echo b; echo') }}"
          - "{{ q('lines', 'echo a; echo b') }}"
          - "{{ lookup('lines', 'echo a; echo b') }}"
          - "{{ lookup('pipe', 'ls files/templating/tree/sub') }}"
          - "{{ lookup('lines', 'true') }}"
          - "{{ lookup('env', nothing) | default(1) }}"
    - name: Variables
      debug:
        msg:
          - "{{ lookup('vars', 'version') }}"
          - "{{ lookup('vars', 'no', default=1) }}"
          - "{{ lookup('vars', 'no') | default(2) }}"
          - "{{ lookup('vars', 'partly').good }}"
          - "{{ q('varnames', '^fail') }}"
          - "{{ q('inventory_hostnames', 'all') }}"
          - "{{ q('inventory_hostnames', 'all:!node1') }}"
          - "{{ q('inventory_hostnames', 'no*') }}"
          - "{{ lookup('vars', nothing) | default(1) }}"
    - name: Sequences
      debug:
        msg:
          - "{{ q('sequence', 'start=0 end=4 stride=2 format=g%02d') }}"
          - "{{ q('sequence', 'count=2') }}"
          - "{{ q('sequence', '2-6/2:n%d') }}"
          - "{{ q('sequence', '3') }}"
          - "{{ q('sequence', start=3, end=1, stride=-1) }}"
          - "{{ q('sequence', 'count=0') }}"
          - "{{ q('sequence', 'start=5 count=3 stride=2') }}"
          - "{{ q('sequence', 'start=010 count=2') }}"
          - "{{ q('sequence', 'start=5 count=3 stride=-1') }}"
    - name: Lists
      debug:
        msg:
          - "{{ lookup('list', ['{{ folder }}']) }}"
          - "{{ lookup('list', '{{ folder }}' ~ 'a') }}"
          - "{{ q('items', [1, [2]], 3) }}"
          - "{{ q('list', [1], 2) }}"
          - "{{ q('indexed_items', ['a'], 'b') }}"
          - "{{ q('community.general.flattened', [1, [2, [3]]], 4) }}"
          - "{{ q('dict', nested) }}"
          - "{{ lookup('dict', nested) }}"
          - "{{ lookup('list', 1, 2) }}"
          - "{{ lookup('list', 'a', 'b') }}"
          - "{{ lookup('list') }}"
          - "{{ lookup('list', 'a', wantlist=true) }}"
          - "{{ q('random_choice', 1) }}"
          - "{{ q('community.general.flattened', [1, none, 2], 'null', 3) }}"
          - "{{ [q('nested', [1, 2], ['a', ['b', 'c']]), q('together', [1, 2], [[3, 4]]), q('nested', [1], [])] }}"
          - "{{ q('nested', [[1, [2]]], [3], [[4, [5]]]) }}"
          - "{{ q('nested', [1], 'ab') }}"
          - "{{ q('together', [1], 'ab') }}"
          - "{{ q('subelements', users, 'keys') }}"
          - "{{ q('subelements', users, 'more.l') }}"
          - "{{ q('subelements', users, 'no', {'skip_missing': true}) }}"
          - "{{ q('nested', ['ab', 'cd']) }}"
          - "{{ q('nested', [[1, 2]]) }}"
          - "{{ q('community.general.flattened', [1, none, 2], 4) }}"
          - "{{ q('community.general.flattened', [1, 'None', 2], 'null', 4) }}"
          - "{{ q('community.general.flattened', none, 4) }}"
    - name: Each of these fails
      debug: {msg: "{{ errors[item] }}"}
      loop: "{{ range(errors | length) | list }}"
      register: outcome
      vars:
        errors:
          - "{{ lookup('file', nothing, errors='ignore') }}"
          - "{{ lookup('file', 'absent') }}"
          - "{{ lookup('pipe', 'exit 3') }}"
          - "{{ lookup('first_found', 'absent') }}"
          - "{{ lookup('ini', 'a', section='no', file='templating/settings.ini') }}"
          - "{{ lookup('vars', 'broken', default=1) }}"
          - "{{ lookup('vars', 'no', default=none) }}"
          - "{{ q('nested', [1], 2) }}"
          - "{{ q('dict', [nested]) }}"
          - "{{ q('sequence', 'start=0x0a count=2 format=%x') }}"
          - "{{ q('sequence', 'start=1 end=0') }}"
          - "{{ lookup('first_found', ['{{ nothing }}.yml', 'files/{{ folder }}/padded.txt']) | basename }}"
