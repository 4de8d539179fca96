- hosts: node1
  gather_facts: false
  ignore_errors: true
  tasks:
    - {name: Nested folders, file: {path: /case/a/b, state: directory, mode: "0750"}}
    - {name: Integer mode, file: {path: /case/c, state: directory, mode: 0700}}
    - {name: Owner, file: {path: /case/owned, state: directory, owner: nobody, group: "0"}, become: true}
    - {name: A file, copy: {dest: /case/f, content: x}}
    - {name: Mode of a file, file: {dest: /case/f, mode: "600"}}
    - {name: Missing file, file: {path: /case/missing, mode: "0600"}}
    - {name: Folder over a file, file: {path: /case/f, state: directory}}
    - {name: File that is a folder, file: {path: /case, state: file}}
    - {name: Link, file: {path: /case/link, src: /etc/hostname, state: link}}
    - {name: Link moved, file: {path: /case/link, src: ../etc/hosts, state: link}}
    - {name: Dangling link, file: {path: /case/dangling, src: /nowhere, state: link}}
    - {name: Link over a file, file: {path: /case/f, src: /etc/hosts, state: link}}
    - {name: Absent already, file: {path: /case/never, state: absent}}
    - {name: A tree to remove, file: {path: /case/gone/deep, state: directory}}
    - {name: Absent, file: {path: /case/gone, state: absent}}
    - {name: Stat, stat: {path: "{{ item }}"}, loop: [/case/f, /case/link, /case/never, /case/c], register: seen}
    - name: What stat saw
      debug:
        msg: >-
          {% for each in seen.results | map(attribute='stat') %}
          {% for key in ['exists', 'isdir', 'isreg', 'islnk', 'mode', 'checksum', 'uid'] %}{{ each[key] | default('-') }} {% endfor %}
          {% endfor %}
    - {name: Slurp, slurp: {src: /etc/hostname}, register: read}
    - {name: What slurp read, debug: {msg: "{{ read.content | b64decode }}"}}
    - {name: Slurp of nothing, slurp: {src: /nowhere}}
