- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: |
        cd /case
        for name in a b c d e f g h i j k; do printf 'a=1\nb=1\na=2\nlast' > $name; done
        printf 'a=1\r\nb=1\r\n' > dos
        chown -R lab:lab .
      mask: ['\d+\.\d{4}-\d\d-\d\d@[\d:]+~']
      passes: [check, first, second]
  tasks:
    - {name: Last match, lineinfile: {path: /case/a, regexp: ^a=, line: a=3, backup: true}, register: r}
    - {name: First match, lineinfile: {path: /case/a, search_string: a=, line: a=4, firstmatch: true}, register: r}
    - {name: Appended, lineinfile: {path: /case/a, line: new}}
    - {name: No match but present, lineinfile: {path: /case/a, regexp: ^zzz, line: b=1, insertafter: ^new}}
    - {name: Present without its newline, lineinfile: {path: /case/b, line: last}}
    - {name: Present with another line end, lineinfile: {path: /case/dos, line: a=1}}
    - {name: Absent by pattern, lineinfile: {path: /case/c, regexp: ^a=, state: absent}, register: r}
    - {name: Absent by line, lineinfile: {path: /case/c, line: last, state: absent}}
    - {name: Absent by text, lineinfile: {path: /case/d, search_string: "=1", state: absent, firstmatch: true}}
    - {name: After, lineinfile: {path: /case/e, line: after, insertafter: ^a=}}
    - {name: After the first, lineinfile: {path: /case/e, line: first, insertafter: ^a=, firstmatch: true}}
    - {name: Before, lineinfile: {path: /case/f, line: before, insertbefore: ^a=}}
    - {name: Before nothing, lineinfile: {path: /case/f, line: nothing, insertbefore: zzz}}
    - {name: At the start, lineinfile: {path: /case/f, line: top, insertbefore: BOF}}
    - {name: Present elsewhere, lineinfile: {path: /case/g, line: b=1, insertbefore: last}}
    - {name: Present below the first match, lineinfile: {path: /case/h, line: a=2, insertafter: a=1, firstmatch: true}}
    - {name: Present further below, lineinfile: {path: /case/i, line: a=2, insertbefore: b=1, firstmatch: true}}
    - {name: Back references, lineinfile: {path: /case/j, regexp: '^(b)=(\d)$', line: '\2=\g<1>', backrefs: true}}
    - {name: Back references without a pattern, lineinfile: {path: /case/j, line: x, backrefs: true}}
    - {name: Not valid, lineinfile: {path: /case/k, line: x, validate: "false %s"}, register: r}
    - {name: Only the mode, lineinfile: {path: /case/k, line: b=1, mode: o-r}}
    - {name: Missing file, lineinfile: {path: /case/missing, line: x}, register: r}
    - {name: Absent from a missing file, lineinfile: {path: /case/missing, line: x, state: absent}, register: r}
    - {name: A folder, lineinfile: {path: /case, line: x}, register: r}
    - {name: Created, lineinfile: {path: /case/deep/created, line: 5, create: true, mode: "0600"}}
