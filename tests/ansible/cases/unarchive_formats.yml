- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      # Ansible's own programs and what they print. A folder's size depends on the file system.
      ignore: [extract_results, size]
      passes: [check, first, second]
      prepare: |
        apt-get update -qq
        apt-get install -qq --no-install-recommends bzip2 xz-utils zstd unzip zip >/dev/null
        cd /srv
        mkdir -p app/bin app/doc
        echo run > app/bin/run
        echo text > app/doc/a.txt
        echo top > app/top
        chmod 755 app/bin/run
        chmod 600 app/top
        ln -s bin/run app/link
        touch -h -d 2020-01-01 $(find app)
        for kind in bz2 xz zst; do tar -caf app.tar.$kind app/top; done
        zip -qy app.zip $(find app | sort)
        zip -q files.zip app/bin/run app/doc/a.txt
        cd /case
        mkdir -p bz2 xz zst zip owned less only flat newer/app
        echo mine > newer/app/top
        chown -R lab: .
  tasks:
    - {name: Compressions, unarchive: {src: "/srv/app.tar.{{ item }}", dest: "/case/{{ item }}", remote_src: true}, loop: [bz2, xz, zst], register: r}
    - {name: Zip, unarchive: {src: /srv/app.zip, dest: /case/zip, remote_src: true, list_files: true}, register: r}
    - {name: Owner and mode, unarchive: {src: /srv/files.zip, dest: /case/owned, remote_src: true, owner: lab, mode: "0750"}, become: true}
    - {name: Exclude, unarchive: {src: /srv/app.zip, dest: /case/less, remote_src: true, exclude: ["app/doc/*", app/link], list_files: true}, register: r}
    - {name: Include, unarchive: {src: /srv/app.zip, dest: /case/only, remote_src: true, include: ["*/run"], list_files: true}, register: r}
    - {name: Without folders, unarchive: {src: /srv/files.zip, dest: /case/flat, remote_src: true, extra_opts: [-j], creates: /case/flat/run}}
    - {name: Keep newer, unarchive: {src: /srv/app.zip, dest: /case/newer, remote_src: true, keep_newer: true, include: [app/top]}}
