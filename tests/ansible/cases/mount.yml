- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      prepare: |
        cd /case; mkdir old loose resized source etc; touch etc/fstab; echo here >source/file
        printf '# Mine\n\ntmpfs\t/case/old tmpfs defaults 0 0\ntmpfs /case/resized tmpfs size=1m\n/dev/a /case/listed ext4 defaults 0 2\n/dev/b none swap sw 0 0\n' >/etc/fstab
        mount old; mount resized; mount -t tmpfs tmpfs loose
      watch: [/case, /etc/fstab]
  tasks:
    - {name: Mounted, ansible.posix.mount: {path: /case/deep/a b, src: tmpfs, fstype: tmpfs, opts: size=1m, state: mounted}, register: r}
    - {name: Listed, mount: {name: /case/nfs, src: "server:/data", fstype: nfs, boot: false, passno: 2, state: present}, register: r}
    - {name: More swap, mount: {path: none, src: /dev/c, fstype: swap, opts: sw, state: present}, register: r}
    - {name: New options, mount: {path: /case/resized, src: tmpfs, fstype: tmpfs, opts: size=2m, state: mounted}, register: r}
    - {name: Bound, mount: {path: /case/bound, src: /case/source, fstype: none, opts: bind, state: mounted}, register: r}
    - {name: Absent, mount: {path: /case/old, state: absent}, register: r}
    - {name: Unlisted, mount: {path: /case/listed, state: absent_from_fstab}, register: r}
    - {name: Unmounted, mount: {path: /case/loose, state: unmounted}, register: r}
    - {name: Ephemeral, mount: {path: /case/brief, src: brief, fstype: tmpfs, opts: size=1m, state: ephemeral}, register: r}
    - {name: Another source, mount: {path: /case/resized, src: other, fstype: tmpfs, state: ephemeral}, register: r}
    - {name: Remounted, mount: {path: /case/brief, opts: size=3m, state: remounted}, register: r}
    - {name: Another table, mount: {path: /case/other, src: tmpfs, fstype: tmpfs, fstab: /case/etc/fstab, state: mounted}, register: r}
    - {name: Cannot be mounted, mount: {path: /case/no/such, src: /dev/nothing, fstype: ext4, state: mounted}, register: r}
    - {name: No source, mount: {path: /case/x, state: mounted}, register: r}
    - {name: Mounts, shell: "grep ' /case' /proc/mounts | grep -oE '^[^ ]+ [^ ]+|size=[0-9]+k'", register: r}
