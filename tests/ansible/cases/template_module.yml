- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: cd /case; echo old > saved; echo old > pointed; ln -s pointed link; chown -hR lab:lab .
      ignore: [src]  # A temporary file of Ansible's.
      mask: ['\d+\.\d{4}-\d\d-\d\d@[\d:]+~']
      passes: [check, first, second]
  tasks:
    - {name: Template, template: {src: hosts.j2, dest: /case/hosts, mode: "u=rw,go="}, register: r}
    - {name: Into a folder, template: {src: hosts.j2, dest: /case/}, register: r}
    - {name: Not forced, template: {src: hosts.j2, dest: /case/saved, force: false}}
    - {name: Not valid, template: {src: hosts.j2, dest: /case/saved, validate: "false %s"}}
    - {name: Backup, template: {src: hosts.j2, dest: /case/saved, backup: true, validate: test -s %s}, register: r}
    - {name: Through a link, template: {src: hosts.j2, dest: /case/link, follow: true, trim_blocks: false}}
    - {name: Escaped line ends, template: {src: hosts.j2, dest: /case/dos, newline_sequence: '\r\n'}}
    - name: Delimiters
      template:
        src: delimiters.j2
        dest: /case/delimiters
        block_start_string: <%
        block_end_string: "%>"
        variable_start_string: "[["
        variable_end_string: "]]"
        comment_start_string: <#
        comment_end_string: "#>"
        lstrip_blocks: true
        newline_sequence: "\r"
        output_encoding: latin-1
