- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    one: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB
    two: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC
    other: ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBBx2fhyx6WZ1QQkQmAOJPZF7Daa9pOTGyKD6/rpK0oEvedn3xyQDBBl74TPc2/Gk9yqVUpQiSru/W/G7WaTo+Gg=
    case:
      # A hashed name has a random salt.
      mask: ['\|1\|[\w+/=]+\|[\w+/=]+']
      # Not the whole folder, where Ansible leaves gone.old.
      watch: [/case/new, /case/same, /case/replaced, /case/gone, /case/fewer, /case/hashed, /case/to-hash, /case/several, /case/never]
      passes: [check, first, second]
      prepare: |
        cd /case
        one='ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB'
        other='ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBBx2fhyx6WZ1QQkQmAOJPZF7Daa9pOTGyKD6/rpK0oEvedn3xyQDBBl74TPc2/Gk9yqVUpQiSru/W/G7WaTo+Gg='
        for name in replaced gone fewer same; do
          printf '%s\n' '# Mine' "a,b $one note" "a $other" "@cert-authority *.x,a $one" "c $one" > $name
        done
        sed -i 's/x,a /x /' gone # Else Ansible would report a change every time.
        echo "a $one" | tee hashed > to-hash
        ssh-keygen -H -f hashed >/dev/null 2>&1
        rm hashed.old
        chown lab: *
  tasks:
    - {name: Add, known_hosts: {name: A, key: "a {{ one }}", path: /case/new}, register: r}
    - {name: Another type, known_hosts: {host: a, key: "a {{ other }} note\n", path: /case/new}}
    - {name: A port, known_hosts: {name: "[a]:2222", key: "[a]:2222 {{ two }}", path: /case/new}}
    - {name: An authority, known_hosts: {name: "*.x", key: "@cert-authority *.x {{ two }}", path: /case/new}}
    - {name: One of a line's names, known_hosts: {name: b, key: "a,b {{ one }}", path: /case/same}, register: r}
    - {name: Replace, known_hosts: {name: a, key: "a {{ two }}", path: /case/replaced}}
    - {name: Remove a host, known_hosts: {name: a, state: absent, path: /case/gone}, register: r}
    - {name: Remove a key, known_hosts: {name: a, key: "a {{ other }}", state: absent, path: /case/fewer}, register: r}
    - {name: Remove a key that is not there, known_hosts: {name: c, key: "c {{ two }}", state: absent, path: /case/fewer}}
    - {name: Remove from no file, known_hosts: {name: a, state: absent, path: /case/never}, register: r}
    - {name: Hash, known_hosts: {name: b, key: "b {{ two }}", hash_host: true, path: /case/hashed}, register: r}
    - {name: There already and hashed, known_hosts: {name: a, key: "a {{ one }}", path: /case/hashed}}
    - {name: There already and plain, known_hosts: {name: a, key: "a {{ one }}", hash_host: true, path: /case/to-hash}}
    - {name: Several keys, known_hosts: {name: a, key: "a {{ one }}\na {{ other }}", path: /case/several}}
    - {name: Another host's key, known_hosts: {name: b, key: "a {{ one }}", path: /case/never}}
    - {name: No key, known_hosts: {name: b, path: /case/never}}
    - {name: Two names, known_hosts: {name: "a,b", key: "a,b {{ one }}", path: /case/never}}
    - {name: Missing folder, known_hosts: {name: a, key: "a {{ one }}", path: /case/missing/file}}
