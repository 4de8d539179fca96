- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      # Ansible's own command line and temporary files. A folder's size depends on the file system.
      ignore: [cmd, size]
      mask: ['/home/lab/\.ansible/[^"]*', 'CASES/files/[^"]*', 'file:///srv/[^"]*']
      passes: [check, first, second]
      prepare: |
        cd /srv
        mkdir -p app/bin app/doc
        echo run > app/bin/run
        echo text > 'app/doc/é "x".txt'
        echo top > app/top
        chmod 755 app/bin/run
        ln -s bin/run app/link
        tar --sort=name --mtime=2020-01-01 --owner=7 --group=8 -czf app.tar.gz app
        tar --mtime=2020-01-01 -cf files.tar app/bin/run
        tar --sort=name --mtime=2020-01-01 -C app -czf dot.tgz .
        head -c 150 app.tar.gz > cut.tar.gz
        cd /case
        mkdir -p sent root stripped owned files dot less only newer/app url
        echo mine > newer/app/top
        chown -R lab: .
  tasks:
    - {name: From the controller, unarchive: {src: sent.tar.gz, dest: /case/sent}, register: r}
    - {name: As root, unarchive: {src: /srv/app.tar.gz, dest: /case/root, remote_src: true, list_files: true}, become: true, register: r}
    - name: Strip a folder
      unarchive: {src: /srv/app.tar.gz, dest: /case/stripped, copy: false, extra_opts: [--strip-components=1], mode: "0750", list_files: true}
      register: r
    - {name: Owner and mode, unarchive: {src: /srv/app.tar.gz, dest: /case/owned, remote_src: true, owner: lab, group: root, mode: "go-rwx"}, become: true}
    - {name: Folders that are not members, unarchive: {src: /srv/files.tar, dest: /case/files, remote_src: true, mode: "0700"}, register: r}
    - {name: The destination is a member, unarchive: {src: /srv/dot.tgz, dest: /case/dot/, remote_src: true, mode: "0700", list_files: true}, register: r}
    - {name: Exclude, unarchive: {src: /srv/app.tar.gz, dest: /case/less, remote_src: true, exclude: [app/bin/, "*.txt"], list_files: true}, register: r}
    - {name: Include, unarchive: {src: /srv/app.tar.gz, dest: /case/only, remote_src: true, include: [app/bin], list_files: true}, register: r}
    # Without `creates`, Ansible would report a change every time.
    - {name: Keep newer, unarchive: {src: /srv/app.tar.gz, dest: /case/newer, remote_src: true, keep_newer: true, creates: /case/newer/app/link}}
    - {name: From a URL, unarchive: {src: "file:///srv/files.tar", dest: /case/url, remote_src: true}, register: r}
    - {name: Edit a member, copy: {dest: /case/url/app/bin/run, content: edited}}
    - {name: Restore it, unarchive: {src: /srv/files.tar, dest: /case/url, remote_src: true}}
    - {name: Creates, unarchive: {src: missing.tar, dest: /case, creates: /case/sent}, register: r}
    - {name: Missing destination, unarchive: {src: sent.tar.gz, dest: /case/missing}}
    - {name: Missing source, unarchive: {src: /srv/missing.tar, dest: /case, remote_src: true}}
    - {name: Not an archive, unarchive: {src: small, dest: /case}}
    - {name: Cut off, unarchive: {src: /srv/cut.tar.gz, dest: /case, remote_src: true}}
    - {name: Include what is not there, unarchive: {src: /srv/app.tar.gz, dest: /case, remote_src: true, include: [nothing]}}
