- hosts: all
  gather_facts: false
  vars: {case: {about: language, passes: [first]}}
  pre_tasks:
    - {name: Before the roles, set_fact: {port: 1, seen: "{{ [base_default, shared_default, shared_var] }}"}}
  roles:
    - {role: db, when: false}
    - web
    - web
    - {role: web, throttle: 1}
    - {role: web, shared_var: parameter}
    - {name: web, vars: {port: 81, shared_var: entry}}
    - db
    - {role: db, stop: true}
  tasks:
    - {name: After the roles, debug: {msg: "{{ [seen, shared_var, port, tool_var | default('private')] }}"}}
    - {name: Include, include_role: {name: tool}, loop: [1, 2]}
    - {name: Still private, debug: {msg: "{{ tool_var | default('private') }}"}}
    - {name: Other files, include_role: name=tool tasks_from=other.yml vars_from=other}
    - {name: With a variable, include_role: {name: web}, vars: {port: 82}}
    - {name: Public, include_role: {name: tool, public: true}}
    - {name: No longer private, debug: {msg: "{{ tool_var }}"}}

- hosts: all
  gather_facts: false
  tasks:
    - {name: An imported role is known from the start, debug: {msg: "{{ tool_default }}"}}
    - {import_role: {name: tool}, vars: {tool_var: by import}}
    - {import_role: {name: base, allow_duplicates: false}}
    - {import_role: {name: base, allow_duplicates: false}}
    - {name: By path, include_role: {name: "{{ playbook_dir }}/roles/tool"}}
    - {import_role: {name: strict}, vars: {size: "3", kind: a}}
    - block:
        - {import_role: {name: strict}, vars: {size: 3, kind: c}}
      rescue:
        - {name: Not a choice, debug: }
    - import_role: {name: strict}
