- hosts: all
  vars:
    case: {about: language, nodes: 2, passes: [first], tags: [wanted], skip_tags: [slow], limit: "all:!node1"}
  roles:
    - {role: web, tags: wanted}
    - db
  tasks:
    - {name: Untagged, debug: }
    - {name: Always, debug: {msg: "{{ [ansible_limit, ansible_run_tags, groups.all] }}"}, tags: always}
    - {name: Skipped by tag, debug: , tags: "wanted,slow"}
    - {name: The tag stays with the include, include_tasks: language/tasks/leaf.yml, tags: wanted}
    - {name: Unless applied, include_tasks: {file: language/tasks/leaf.yml, apply: {tags: wanted}}, tags: always}
    - {import_tasks: language/tasks/leaf.yml, tags: [never, wanted]}
    - tags: wanted
      block:
        - {name: A block's tag reaches in, include_tasks: language/tasks/leaf.yml}
        - {name: Notify, debug: , changed_when: true, notify: Untagged handler}
  handlers:
    - {name: Untagged handler, debug: }

- hosts: all
  tags: other
  tasks:
    - {name: No facts for a tagged play, debug: }
