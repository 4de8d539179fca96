- hosts: node1
  gather_facts: false
  ignore_errors: true
  tasks:
    - {name: Content, copy: {dest: /case/content, content: "a\nb", mode: "0640"}}
    - {name: Other content keeps the mode, copy: {dest: /case/content, content: "é\n"}}
    - {name: Not forced, copy: {dest: /case/content, content: other, force: false, mode: "0600"}}
    - {name: Empty, copy: {dest: /case/empty, content: ""}}
    - {name: A mapping as content, copy: {dest: /case/json, content: {b: 1, a: [true]}}}
    - {name: A number as content, copy: {dest: /case/number, content: "{{ 5 }}"}}
    - {name: Into a folder, copy: {src: small, dest: /case}}
    - {name: Into a new folder, copy: {src: small, dest: /case/new/er/}}
    - {name: Missing folder, copy: {src: small, dest: /case/missing/file}}
    - {name: Missing source, copy: {src: missing, dest: /case/file}}
    - {name: A folder, copy: {src: tree, dest: /case/whole, mode: "0600"}}
    - {name: A folder's contents, copy: {src: tree/, dest: /case/inside}}
    - {name: As root, copy: {src: small, dest: /case/roots, group: lab}, become: true}
    - {name: Link, file: {path: /case/link, src: /case/small, state: link}}
    - {name: Over a link with equal content, copy: {src: small, dest: /case/link}}
    - {name: Template, template: {src: hosts.j2, dest: /case/hosts}}
    - {name: Template into a folder, template: {src: hosts.j2, dest: /case/}}
