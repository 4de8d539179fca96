# The lab's kernel cannot load modules. A stand-in for modprobe notes its calls, and fails for the module `bad`.
- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      prepare: |
        mkdir -p /etc/modprobe.d /lib/modules/$(uname -r) /run/proc
        echo kernel/fs/inside.ko >/lib/modules/$(uname -r)/modules.builtin
        echo 'case_old 1 0 - Live 0x0' >/run/proc/modules
        # This kernel may have no /proc/modules to cover, so all of /proc is made of links to another mount of it.
        mkdir /run/real; mount -t proc proc /run/real
        for entry in /run/real/[a-z]*; do [ $entry = /run/real/modules ] || ln -s $entry /run/proc; done
        mount --bind /run/proc /proc
        cat >/usr/sbin/modprobe <<'END'
        #!/bin/sh
        case "$*" in *bad*) echo not found >&2; exit 1;; -n*|*" -n") exit;; esac
        echo "$@" >>/case/calls
        if [ $1 = -r ]; then sed -i "/^$2 /d" /proc/modules; else echo "$1 1 0 - Live 0x0" | tr - _ >>/proc/modules; fi
        END
        chmod +x /usr/sbin/modprobe
        rm /etc/modules-load.d/*
        printf 'other\ncase_old\n' >/etc/modules-load.d/old.conf
        printf 'options case_old a=1\noptions case_new a=0\noptions other b=2\n' >/etc/modprobe.d/old.conf
      # Ansible doubles the line breaks of a file that it edits.
      mask: ['\n+']
      watch: [/case, /etc/modules-load.d, /etc/modprobe.d]
  tasks:
    - {name: Loaded, community.general.modprobe: {name: case-plain}, register: r}
    - {name: For good, modprobe: {name: case_new, params: a=1 b=2, persistent: present}, register: r}
    - {name: For good with no options, modprobe: {name: case_bare, persistent: present}, register: r}
    - {name: Unloaded for good, modprobe: {name: case_old, state: absent, persistent: absent}, register: r}
    - {name: Built in, modprobe: {name: inside}, register: r}
    - {name: Missing, modprobe: {name: bad}, register: r}
