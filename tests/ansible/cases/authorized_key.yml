- hosts: node1
  gather_facts: false
  ignore_errors: true
  become: true
  vars:
    one: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB
    two: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC
    three: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMD
    case:
      passes: [check, first, second]
      prepare: |
        cd /case
        useradd -m -k /dev/null -u 2001 -d /case/ann ann
        echo "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB first" > keys
        echo 'no-pty,command="echo a, b" ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC the second' >> keys
        for name in edited only fewer target; do (echo '# Mine'; cat keys; echo nonsense) > $name; done
        ln -s target followed
        mkdir open
        cp keys open/keys
  tasks:
    - {name: Add, authorized_key: {user: ann, key: "{{ one }} ann@home"}, register: r}
    - {name: Several, authorized_key: {user: ann, key: "# Theirs\n{{ two }}\n\n{{ three }} c\n", key_options: 'no-pty,from="a,b"'}, register: r}
    - {name: No comment given, authorized_key: {user: ann, key: "{{ one }}", path: /case/edited, manage_dir: false}, register: r}
    - {name: Options in another order, authorized_key: {user: ann, key: "{{ two }} the second", key_options: 'command="echo a, b",no-pty', path: /case/edited, manage_dir: false}}
    - {name: Other options and comment, authorized_key: {user: ann, key: "{{ two }} x", comment: new, key_options: restrict, path: /case/edited, manage_dir: false}}
    - {name: Exclusive, authorized_key: {user: ann, key: "{{ three }}\n{{ one }} first", exclusive: true, path: /case/only, manage_dir: false}}
    - {name: Absent with other options, authorized_key: {user: ann, key: "{{ two }}", state: absent, path: /case/fewer, manage_dir: false}, register: r}
    - {name: Absent from no file, authorized_key: {user: ann, key: "{{ two }}", state: absent, path: /case/none/keys}}
    - {name: Nothing to change in an open folder, authorized_key: {user: ann, key: "{{ one }} first", path: /case/open/keys}}
    - {name: From a file into a new folder, authorized_key: {user: ann, key: "file:///case/keys", path: /case/new/keys}, register: r}
    - {name: A folder that is not managed, authorized_key: {user: ann, key: "{{ one }}", path: /case/un/managed/keys, manage_dir: false}}
    - {name: Follow a link, authorized_key: {user: ann, key: "{{ three }}", path: /case/followed, manage_dir: false, follow: true}}
    - {name: Not a key, authorized_key: {user: ann, key: nonsense}}
    - {name: No key, authorized_key: {user: ann, key: ""}}
    - {name: No such user, authorized_key: {user: nobody-here, key: "{{ one }}"}}
    - {name: No such user but a path, authorized_key: {user: nobody-here, key: "{{ one }}", path: /case/never}}
    - {name: No server, authorized_key: {user: ann, key: "http://127.0.0.1:8001/keys"}}
