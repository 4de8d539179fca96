- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      prepare: groupadd -g 3001 old; groupadd -g 3002 gone; useradd -u 3003 member; printf 'twice 1/tcp\ntwice 1/udp other\n' >/etc/services
  tasks:
    - {name: Plain, group: {name: plain}, register: r}
    - {name: System, group: {name: low, system: true, gid_max: 700, gid_min: 600}, register: r}
    - {name: Renumbered, group: {name: old, gid: 3005}, register: r}
    - {name: Shared id, group: {name: twin, gid: 3003, non_unique: true}, register: r}
    - {name: Id taken, group: {name: clash, gid: 3003}, register: r}
    - {name: Removed, group: {name: gone, state: absent}, register: r}
    - {name: Someone's first group, group: {name: member, state: absent}, register: r}
    - {name: One user, getent: {database: passwd, key: member}, register: r}
    - {name: One group, getent: {database: group, key: "3003", service: files, split: ":"}, register: r}
    - {name: Repeated keys, getent: {database: services}, register: r}
    - {name: Missing key, getent: {database: passwd, key: nothing}, register: r}
    - {name: Missing key allowed, getent: {database: passwd, key: nothing, fail_key: false}, register: r}
    - {name: Missing database, getent: {database: nothing}, register: r}
