- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      prepare: cd /case; echo hello > f; ln -s f link; mkdir d
      mask: ['/[^" ]*/fetched-\w+']
      ignore: [size]  # That of a folder depends on the file system.
      passes: [first]
    here: "{{ made.path }}"
  tasks:
    - {name: A folder on the controller, tempfile: {state: directory, prefix: fetched-}, delegate_to: localhost, register: made}
    - {name: Under the node's name, fetch: {src: /case/f, dest: "{{ here }}"}, register: r}
    - {name: Again, fetch: {src: /case/f, dest: "{{ here }}"}, register: r}
    - {name: Flat, fetch: {src: /case/link, dest: "{{ here }}/new/name", flat: true}, register: r}
    - {name: Flat into a folder, fetch: {src: /case/link, dest: "{{ here }}/", flat: true}, register: r}
    - {name: Flat over a folder, fetch: {src: /case/f, dest: "{{ here }}", flat: true}}
    - {name: Missing, fetch: {src: /case/never, dest: "{{ here }}"}, register: r}
    - {name: Missing and allowed, fetch: {src: /case/never, dest: "{{ here }}", fail_on_missing: false}, register: r}
    - {name: A folder, fetch: {src: /case/d, dest: "{{ here }}"}}
    - {name: A folder and allowed, fetch: {src: /case/d, dest: "{{ here }}", fail_on_missing: false}}
    - {name: Check mode, fetch: {src: /case/f, dest: "{{ here }}/checked"}, check_mode: true, register: r}
    - {name: What arrived, shell: "cd {{ here }} && grep -r . | LC_ALL=C sort", delegate_to: localhost, register: arrived}
    - {name: Tidy up, file: {path: "{{ here }}", state: absent}, delegate_to: localhost}
