- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: |
        cd /case
        mkdir -p d/sub/deeper d/.hidden tmp
        echo hello > d/a.log; head -c 2048 /dev/zero > d/sub/big.log; printf 'x\nsay hi\n' > d/sub/deeper/c.txt
        touch d/.hidden/inner d/.dot; touch -d @1000000000 d/a.log; chmod 4750 d/a.log; ln -s a.log d/link
        chown -hR lab:lab d tmp
      # These depend on the file system or the clock. stat gives mimetype and charset only when asked.
      ignore: [atime, ctime, mtime, dev, inode, blocks, block_size, version, attributes, attr_flags, mimetype, charset]
      # The order of what is found varies, so longer lists are compared sorted, at the end.
      mask: ['(?<=/case/tmp/p-)\w{8}', '(?<=^Find \w)[a-z]+: .*']
      passes: [check, first]
  tasks:
    - {name: Stat, stat: {path: "/case/{{ item }}"}, loop: [d/a.log, d/link, never, d/a.log/x], register: r}
    - {name: Stat through a link, stat: {path: /case/d/link, follow: true, checksum_algorithm: sha256}, register: r}
    - {name: Slurp, slurp: {src: /case/d/a.log}, register: r}
    - {name: Slurp of nothing, slurp: {src: "{{ item }}"}, loop: [/nowhere, /case]}
    - {name: Find, find: {paths: [/case/d, /case/never], patterns: "*.log,*.txt", get_checksum: true}, register: r}
    - {name: Find all, find: {paths: /case/d, recurse: true}, register: all}
    - {name: Find hidden, find: {paths: /case/d, recurse: true, hidden: true, file_type: any, depth: 2}, register: hidden}
    - {name: Find folders, find: {paths: /case/d/, recurse: true, file_type: directory, excludes: deep*}, register: folders}
    - {name: Find links, find: {paths: /case/d, file_type: link}, register: links}
    - {name: Find old, find: {paths: /case/d, recurse: true, age: 2w}, register: old}
    - {name: Find large, find: {paths: /case/d, recurse: true, size: 2k, age: -1d}, register: large}
    - {name: Find pattern, find: {paths: /case/d, recurse: true, use_regex: true, patterns: [b.g, og]}, register: pattern}
    - {name: Find content, find: {paths: /case/d, recurse: true, contains: h}, register: content}
    - {name: Find anywhere, find: {paths: /case/d, recurse: true, contains: hi, read_whole_file: true}, register: anywhere}
    - {name: Find exact, find: {paths: /case/d, recurse: true, mode: "0644"}, register: exact}
    - {name: Find some, find: {paths: /case/d, recurse: true, mode: "u=x,o=r", exact_mode: false}, register: some}
    - {name: Bad age, find: {paths: /case/d, age: soon}}
    - name: What was found
      debug:
        msg: >-
          {% for each in [all, hidden, folders, links, old, large, pattern, content, anywhere, exact, some] %}
          {{ each.files | map(attribute='path') | sort | join(' ') }};{% endfor %}
          {{ all.examined }}
    - {name: Temporary file, tempfile: {path: /case/tmp, prefix: p-, suffix: .x}, register: r}
    - {name: Temporary folder, tempfile: {path: /case/never, state: directory}}
