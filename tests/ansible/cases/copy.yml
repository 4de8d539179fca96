- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: |
        cd /case
        mkdir -p there/deep there/empty
        for name in kept saved checked pointed there/top there/deep/leaf; do echo $name > $name; done
        chmod 604 kept; chmod 751 there/top; chmod 750 there/deep
        ln -s pointed followed; ln -s kept link; ln -s top there/link
        chown -hR lab:lab .
      ignore: [src]  # Mostly a temporary file of Ansible's.
      mask: ['\d+\.\d{4}-\d\d-\d\d@[\d:]+~', '(?<="size": )\d+(?=, "state": "directory")']
      passes: [check, first, second]
  tasks:
    - {name: Content, copy: {dest: /case/content, content: "a\nb", mode: "0640"}, register: r}
    - {name: Other content keeps the mode, copy: {dest: /case/kept, content: "é\n"}, register: r}
    - {name: Only the mode, copy: {dest: /case/checked, content: "checked\n", mode: g+w}, register: r}
    - {name: Not forced, copy: {dest: /case/kept, content: other, force: false, mode: "0600"}, register: r}
    - {name: Empty, copy: {dest: /case/empty, content: "", mode: "u+x,o="}}
    - {name: A mapping as content, copy: {dest: /case/json, content: {b: 1, a: [true]}}}
    - {name: A number as content, copy: {dest: /case/number, content: "{{ 5 }}"}}
    - {name: Content into a folder, copy: {dest: /case/there, content: x}}
    - {name: Into a folder, copy: {src: small, dest: /case}, register: r}
    - {name: Into a new folder, copy: {src: small, dest: /case/new/er/, directory_mode: "0710", group: nogroup}, become: true}
    - {name: Missing folder, copy: {src: small, dest: /case/missing/file}}
    - {name: Missing source, copy: {src: missing, dest: /case/file}}
    - {name: A folder, copy: {src: tree, dest: /case/whole, mode: "0600", directory_mode: "0750"}, register: r}
    - {name: A folder's contents, copy: {src: tree/, dest: /case/inside, group: nogroup}, become: true, register: r}
    - {name: A folder of one file, copy: {src: tree/deep, dest: /case/inside, directory_mode: "0711"}, become: true, register: r}
    - {name: Backup, copy: {dest: /case/saved, content: new, backup: true}, register: r}
    - {name: Valid, copy: {dest: /case/valid, content: good, validate: grep -q good %s}}
    - {name: Not valid, copy: {dest: /case/checked, content: bad, validate: grep -c good %s}, register: r}
    - {name: Wrong checksum, copy: {src: small, dest: /case/never, checksum: abc}}
    - {name: Through a link, copy: {dest: /case/followed, content: through, follow: true}, register: r}
    - {name: Over a link with equal content, copy: {content: "é\n", dest: /case/link}}
    - {name: Remote file, copy: {src: /case/there/top, dest: /case/remote, remote_src: true, mode: preserve}, register: r}
    - {name: Remote file into a folder, copy: {src: /case/there/top, dest: /case/into/, remote_src: true}}
    - {name: Remote file not forced, copy: {src: /case/there/top, dest: /case/kept, remote_src: true, force: false}, register: r}
    - {name: Remote folder, copy: {src: /case/there, dest: /case/remotes, remote_src: true}, register: r}
    - {name: Remote contents, copy: {src: /case/there/, dest: /case/contents, remote_src: true, mode: "0700", group: nogroup, local_follow: true}, become: true, register: r}
    - {name: Remote missing, copy: {src: /case/nowhere, dest: /case/never, remote_src: true}}
    - {name: A mount point, copy: {dest: /etc/hosts, content: "127.0.0.1 localhost\n", unsafe_writes: true}, become: true}
