- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: |
        cd /case
        for name in a b c d e f g r s t; do printf 'a=1\nb=1\na=2\nlast' > $name; done
        printf 'top\n# BEGIN ANSIBLE MANAGED BLOCK\nx\n# END ANSIBLE MANAGED BLOCK\nend' | tee old > gone
        printf 'a=1\r\nb=1\r\n' > dos
        chown -R lab:lab .
      mask: ['\d+\.\d{4}-\d\d-\d\d@[\d:]+~']
      passes: [check, first, second]
  tasks:
    - {name: Block, blockinfile: {path: /case/a, block: "one\ntwo", backup: true}, register: r}
    - {name: Second block, blockinfile: {path: /case/a, block: "three\n\n", marker: "; {mark}", marker_begin: <, marker_end: ">"}}
    - {name: Replaced where it is, blockinfile: {path: /case/old, block: y, insertbefore: BOF, append_newline: true}, register: r}
    - {name: After, blockinfile: {path: /case/b, block: x, insertafter: ^a=, append_newline: true, prepend_newline: true}}
    - {name: Before, blockinfile: {path: /case/c, block: x, insertbefore: ^a=}}
    - {name: At the start, blockinfile: {path: /case/d, block: x, insertbefore: BOF, prepend_newline: true}}
    - {name: Before nothing, blockinfile: {path: /case/e, block: x, insertbefore: zzz, append_newline: true, prepend_newline: true}}
    - {name: After several lines, blockinfile: {path: /case/f, block: x, insertafter: '(?m)a=1\nb=1'}}
    - {name: In a new file, blockinfile: {path: /case/deep/new, block: x, create: true, mode: "0600"}}
    - {name: Absent, blockinfile: {path: /case/gone, state: absent}}
    - {name: Empty block, blockinfile: {path: /case/g, block: ""}}
    - {name: In a missing file, blockinfile: {path: /case/missing, block: x}, register: r}
    - {name: Absent from a missing file, blockinfile: {path: /case/missing, state: absent}}
    - {name: Absent from a file to create, blockinfile: {path: /case/missing, state: absent, create: true}}
    - {name: Not valid, blockinfile: {path: /case/c, block: y, validate: "false %s"}}
    - {name: Replace, replace: {path: /case/r, regexp: '^a=(\d)$', replace: '\1é', backup: true}, register: r}
    - {name: Replace between, replace: {path: /case/s, regexp: "=", replace: ":", after: a=1, before: "2.last", mode: "0600"}}
    - {name: Replace after, replace: {path: /case/t, regexp: a, after: b=}}
    - {name: Replace before, replace: {path: /case/t, regexp: "1", replace: one, before: "="}}
    - {name: Replace with other line ends, replace: {path: /case/dos, regexp: "^a=1$", replace: x}}
    - {name: No such section, replace: {path: /case/t, regexp: a, after: zzz, mode: "0600"}, register: r}
    - {name: Bad reference, replace: {path: /case/t, regexp: b, replace: '\3'}}
    - {name: Replace in a missing file, replace: {path: /case/missing, regexp: a}, register: r}
