- hosts: all
  gather_facts: false
  vars: {case: {about: language, nodes: 2, passes: [first]}, folder: language/tasks, wanted: true}
  tasks:
    - {name: Include, include_tasks: "{{ folder }}/outer.yml", when: wanted, vars: {given: by include}}
    - {name: Turn it on, set_fact: {wanted: true, given: by set_fact}}
    - {name: Import, import_tasks: "{{ folder }}/outer.yml", when: wanted, vars: {given: by import}}
    - {name: An include outranks set_fact, include_tasks: {file: language/tasks/leaf.yml}, vars: {given: by include}}
    - {name: An import does not, ansible.builtin.import_tasks: language/tasks/leaf.yml, vars: {given: by import}}
    - {name: Loop, include_tasks: file=language/tasks/leaf.yml, loop: [a, b, c], when: item != 'b'}
    - {name: By node, include_tasks: "{{ folder }}/{{ inventory_hostname }}.yml"}
    - {name: Skipped, include_tasks: missing.yml, when: false}
    - {name: Empty, include_tasks: language/tasks/empty.yml}
    - {name: Recursion that ends, include_tasks: language/tasks/count.yml}
    - {name: First found, include_tasks: "{{ item }}", with_first_found: [none.yml, "{{ folder }}/node1.yml"]}
    - {name: Applied, include_tasks: {file: language/tasks/failing.yml, apply: {ignore_errors: true}}}
    - block:
        - {name: Its own keywords are not handed down, include_tasks: language/tasks/failing.yml, ignore_errors: true}
      rescue:
        - {name: Rescued, debug: }
    - {name: Variables, include_vars: language/vars/one.yml, register: one}
    - {name: Named, include_vars: {file: language/vars/one.yml, name: space}}
    - {name: Shallow, include_vars: {dir: language/vars/dir, depth: 1, name: shallow}}
    - {name: Folder, include_vars: {dir: language/vars/dir, ignore_files: [b.json], name: deep}}
    - {name: Matching, include_vars: dir=language/vars/dir files_matching=^b}
    - {name: Missing, include_vars: nothing.yml, ignore_errors: true}
    - name: Found
      include_vars: "{{ item }}"
      with_first_found:
        - {files: ["{{ unknown }}.yml", Debian.yml], paths: [language/vars]}
    - {name: Values, debug: {msg: "{{ [from_file, space, shallow, deep, d2, by_family, hostvars.node2.from_file] }}"}}
