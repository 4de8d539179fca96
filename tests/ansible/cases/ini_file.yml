- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: |
        cd /case
        for name in a b c d e f g; do
          printf 'top=1\n\n[one]\n# k = old\nk=1\nk = 2\n;off = 0\nflag\n\n# about two\n[two]\nk = 1' > $name
        done
        ln -s g link
        chown -hR lab:lab .
      mask: ['\d+\.\d{4}-\d\d-\d\d@[\d:]+~']
      passes: [check, first, second]
  tasks:
    - {name: Set, ini_file: {path: /case/a, section: one, option: k, value: 3, backup: true}, register: r}
    - {name: Commented, ini_file: {path: /case/a, section: one, option: "off", value: x}}
    - {name: New option, ini_file: {path: /case/a, section: one, option: new, value: x, no_extra_spaces: true}}
    - {name: New section, ini_file: {path: /case/a, section: three, option: k, values: [x, y]}}
    - {name: No section, ini_file: {path: /case/a, option: also, value: ""}}
    - {name: Several, ini_file: {path: /case/b, section: one, option: k, values: ["2", "4", "5", "6"]}}
    - {name: Spaces ignored, ini_file: {path: /case/b, option: top, value: 1, ignore_spaces: true}}
    - {name: Not exclusive, ini_file: {path: /case/c, section: one, option: k, values: ["1", "7"], exclusive: false}}
    - {name: Comment kept, ini_file: {path: /case/c, section: one, option: "off", value: 1, modify_inactive_option: false}}
    - {name: No value, ini_file: {path: /case/c, section: two, option: flag, allow_no_value: true}}
    - {name: A value for a flag, ini_file: {path: /case/c, section: one, option: flag, value: x}}
    - {name: Value missing, ini_file: {path: /case/c, section: two, option: x}}
    - {name: Only a section, ini_file: {path: /case/c, section: bare, allow_no_value: true}}
    - {name: Option absent, ini_file: {path: /case/d, section: one, option: k, value: 1, state: absent}}
    - {name: Value absent, ini_file: {path: /case/e, section: one, option: k, value: 1, state: absent, exclusive: false}}
    - {name: Section absent, ini_file: {path: /case/f, section: one, state: absent}}
    - {name: Nothing to remove, ini_file: {path: /case/g, section: none, option: k, state: absent}}
    - {name: Over a link, ini_file: {path: /case/link, section: two, option: k, value: 9}}
    - {name: Created, ini_file: {path: /case/deep/new, section: s, option: k, value: v, mode: "0600"}, register: r}
    - {name: Created without a section, ini_file: {path: /case/flat, option: k, value: v}}
    - {name: Absent from a missing file, ini_file: {path: /case/missing, section: s, state: absent}, register: r}
    - {name: Not created, ini_file: {path: /case/never, section: s, option: k, value: v, create: false}, register: r}
