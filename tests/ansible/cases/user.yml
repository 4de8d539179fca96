- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      prepare: |
        groupadd -g 3001 one; groupadd -g 3002 two; groupadd -g 3003 three
        mkdir /case/skel; echo hello >/case/skel/welcome
        rm /etc/skel/.[a-z]*; echo hello >/etc/skel/.profile
        useradd -u 3010 -m -d /case/old -G one,two -p '$6$old' mover
        useradd -u 3011 -m -d /case/gone leaver
        useradd -u 3012 -d /case/lost -G one -p '!$6$locked' -e 2040-01-01 homeless
      # What the shadow programs say depends on their version, and keys are random.
      ignore: [stderr]
      mask: ['AAAA[\w+/=]+', 'SHA256:[\w+/]+']
  tasks:
    - {name: Plain, user: {name: plain}, register: r}
    - name: Everything
      user: {name: full, uid: 3020, group: one, groups: [two, "3003"], comment: A B, home: /case/full,
             shell: /bin/bash, password: $6$salt$hash, expires: 2000000000, skeleton: /case/skel, umask: "077",
             password_expire_max: 90, password_expire_min: 1, password_expire_warn: 5}
      register: r
    - {name: System, user: {name: daemonic, system: true, uid: 700, createhome: false, password: $6$x, password_lock: true}, register: r}
    - {name: Named as a group, user: {name: three, uid: 3020, non_unique: true, create_home: false}, register: r}
    - {name: Deep, user: {name: deep, home: /case/deep/er/home, uid_min: 4000, uid_max: 4100}, register: r}
    - {name: Appended, user: {name: mover, groups: three, append: true, password: $6$new, update_password: on_create}, register: r}
    - {name: Moved and locked, user: {name: mover, home: /case/new, move_home: true, shell: /bin/bash, password_lock: true}, register: r}
    - {name: Mended, user: {name: homeless, groups: "", group: two, password_lock: false, expires: -1, comment: Back}, register: r}
    - {name: New password, user: {name: plain, password: $6$other, groups: "one,two", uid: 3030}, register: r}
    - {name: Key, user: {name: plain, generate_ssh_key: true, ssh_key_type: ed25519}, register: r}
    - name: Key with a passphrase
      user: {name: plain, generate_ssh_key: true, ssh_key_type: ecdsa, ssh_key_bits: 384, ssh_key_file: .ssh/other,
             ssh_key_comment: mine, ssh_key_passphrase: open sesame}
      register: r
    - {name: Removed, user: {name: leaver, state: absent, remove: true}, register: r}
    - {name: No such group, user: {name: mover, groups: nothing}, register: r}
    - {name: No such first group, user: {name: nobody2, group: nothing}, register: r}
    - {name: Id taken, user: {name: twin, uid: 3012}, register: r}
    - name: Accounts
      shell: |
        who='^(plain|full|daemonic|one|two|three|mover|homeless|leaver):'
        grep -hE "$who" /etc/passwd /etc/group; grep -E "$who" /etc/shadow | cut -d: -f1,2,4-
        cd /home/plain/.ssh && stat -c '%n %a %U %G' . * && ssh-keygen -y -P 'open sesame' -f other
      register: r
