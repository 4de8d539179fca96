- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: cd /case; mkdir -p kept/empty kept/d one/deep two/tree/deep; chown -R lab:lab .
      mask: ['/[^" ]*/links-\w+']
      ignore: [size, src]  # The first depends on the file system, and the second is a temporary file of Ansible's.
      passes: [first, second]
  tasks:
    - {name: A folder on the controller, tempfile: {state: directory, prefix: links-}, delegate_to: localhost, register: made}
    - name: What git cannot hold
      shell:
        cmd: mkdir -p empty/too d; echo x > d/f; chmod 741 d/f; ln -s d/f file; ln -s d folder; ln -s no dangling; ln -s .. d/up
        chdir: "{{ made.path }}"
      delegate_to: localhost
    - {name: Followed, copy: {src: "{{ made.path }}/", dest: /case/followed, mode: preserve}}
    - {name: Kept, copy: {src: "{{ made.path }}/", dest: /case/kept, local_follow: false, directory_mode: "0700"}}
    - {name: An empty folder, copy: {src: "{{ made.path }}/empty/too", dest: /case/empty}}
    - {name: Into folders that exist, copy: {src: tree/, dest: /case/one, directory_mode: "0700"}}
    - {name: Into deeper folders that exist, copy: {src: tree, dest: /case/two, directory_mode: "0700"}}
    - {name: Tidy up, file: {path: "{{ made.path }}", state: absent}, delegate_to: localhost}
