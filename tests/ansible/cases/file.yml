- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: |
        cd /case
        mkdir -p tree/deep gone/deep empty full/x
        for name in f g h old plain pointed outside tree/deep/leaf tree/run; do echo $name > $name; done
        chmod 700 tree/run
        ln -s pointed pointer; ln -s ../outside tree/out; ln -s f moved; ln -s tree folder-link
        touch -d @1000000000 old
        chown -hR lab:lab .
      mask: ['(?<="size": )\d+(?=, (?:"src": "[^"]*", )?"state": "directory")']  # It depends on the file system.
      passes: [check, first, second]
  tasks:
    - {name: Nested folders, file: {path: /case/a/b/, state: directory, mode: "0750"}, register: r}
    - {name: Integer mode, file: {path: /case/c, state: directory, mode: 0700}}
    - {name: Owner, file: {path: /case/owned, state: directory, owner: nobody, group: "0"}, become: true, register: r}
    - {name: Symbolic mode, file: {dest: /case/f, mode: "u+x,go=,g+s"}, register: r}
    - {name: Bad mode, file: {path: /case/f, mode: u+z}}
    - {name: Missing file, file: {path: /case/missing, mode: "0600"}, register: r}
    - {name: Folder over a file, file: {path: /case/f, state: directory}, register: r}
    - {name: File that is a folder, file: {path: /case/empty, state: file}}
    - {name: Recursive without following, file: {path: /case/tree, recurse: true, group: nogroup, follow: false}, become: true}
    - {name: Recursive, file: {path: /case/tree, state: directory, recurse: true, mode: "u=rwX,g=rX,o="}, register: r}
    - {name: Recursive file, file: {path: /case/f, state: file, recurse: true}}
    - {name: Folder through a link, file: {path: /case/folder-link, state: directory}, register: r}
    - {name: Mode through a link, file: {path: /case/pointer, mode: "0600"}, register: r}
    - {name: Link, file: {path: /case/link, src: /case/g, state: link, mode: "0640"}, register: r}
    - {name: Link moved, file: {path: /case/moved, src: g, state: link}, register: r}
    - {name: Link without src, file: {path: /case/pointer, state: link}, register: r}
    - {name: Owner of a link, file: {path: /case/pointer, src: pointed, state: link, owner: nobody, follow: false}, become: true}
    - {name: Dangling link, file: {path: /case/dangling, src: /nowhere, state: link}, register: r}
    - {name: Forced dangling link, file: {path: /case/forced, src: /nowhere, state: link, force: true}, register: r}
    - {name: Link over a file, file: {path: /case/plain, src: g, state: link}}
    - {name: Forced link over a file, file: {path: /case/plain, src: g, state: link, force: true}}
    - {name: Forced link over a folder, file: {path: "/case/{{ item }}", src: g, state: link, force: true}, loop: [empty, full]}
    - {name: Link into a folder, file: {path: /case/full, src: /case/f, state: link}, register: r}
    - {name: src without a link, file: {path: /case/f, src: /case/g}}
    - {name: Hard link, file: {path: /case/hard, src: /case/g, state: hard}, register: r}
    - {name: Hard link over a file, file: {path: /case/h, src: /case/g, state: hard}}
    - {name: Forced hard link, file: {path: /case/h, src: /case/g, state: hard, force: true}, register: r}
    - {name: Hard link to nothing, file: {path: /case/never, src: /case/nowhere, state: hard}}
    - {name: Touch, file: {path: /case/touched, state: touch, mode: u+x}, register: r}
    - {name: Quiet touch, file: {path: /case/quiet, state: touch, access_time: preserve, modification_time: preserve}, register: r}
    - {name: Times, file: {path: /case/old, modification_time: "2020", modification_time_format: "%Y", access_time: "203701020304.05"}}
    - {name: Read the times, command: "date -r /case/old +%F", register: r}
    - {name: Bad time, file: {path: /case/old, modification_time: yesterday}}
    - {name: Absent already, file: {path: /case/never, state: absent}, register: r}
    - {name: Absent, file: {path: /case/gone, state: absent}, register: r}
