- hosts: node1
  gather_facts: false
  ignore_errors: true
  tasks:
    - {name: Start, copy: {dest: "/case/{{ item }}", content: "a=1\nb=1\na=2\nlast", force: false}, loop: [l, m, b, u]}
    - {name: Last match, lineinfile: {path: /case/l, regexp: ^a=, line: a=3}}
    - {name: Appended, lineinfile: {path: /case/l, line: new}}
    - {name: No match but present, lineinfile: {path: /case/l, regexp: ^zzz, line: b=1}}
    - {name: Present without its newline, lineinfile: {path: /case/u, line: last}}
    - {name: Absent by pattern, lineinfile: {path: /case/m, regexp: ^a=, state: absent}}
    - {name: Absent by line, lineinfile: {path: /case/m, line: last, state: absent}}
    - {name: Missing file, lineinfile: {path: /case/missing, line: x}}
    - {name: Absent from a missing file, lineinfile: {path: /case/missing, line: x, state: absent}}
    - {name: Created, lineinfile: {path: /case/deep/created, line: 5, create: true, mode: "0600"}}
    - {name: Block, blockinfile: {path: /case/b, block: "one\ntwo"}}
    - {name: Second block, blockinfile: {path: /case/b, block: "three\n", marker: "; {mark} second"}}
    - {name: Block replaced, blockinfile: {path: /case/b, block: "four\n\n"}}
    - {name: Block in a new file, blockinfile: {path: /case/new, block: x, create: true}}
    - {name: Block absent, blockinfile: {path: /case/new, state: absent}}
    - {name: Empty block, blockinfile: {path: /case/m, block: ""}}
    - {name: Block in a missing file, blockinfile: {path: /case/missing, block: x}}
