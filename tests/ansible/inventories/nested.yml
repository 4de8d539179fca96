all:
  hosts:
    loose.example.org:
    gpu02: {rack: first}
  vars:
    tier: all
    list: [1, two, {three: 3.0}]
    truth: yes
    octal: 010
    nothing:
    template: "{{ tier }}-x"
  children:
    train:
      vars: {tier: train, settings: {a: 1}}
      children:
        h100:
          hosts:
            gpu[01:03]: {kind: range}
            gpu02: &second {rack: second}
          vars: {tier: h100, settings: {b: 2}}
        a100:
          hosts:
            gpu[05:09:2]:
            gpu01:
              <<: *second
              slots: 4
          vars: {tier: a100, ansible_group_priority: 5}
        nobody:
    ungrouped:
      hosts:
        stray:2222:
site:
  children:
    h100:
      hosts:
        gpu04:
  vars: {site: north}
single:
  hosts: 198.51.100.7
named:
  children: single
blank:
  hosts:
  vars:
  children:
