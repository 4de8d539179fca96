- hosts: "{{ target }}"
  gather_facts: false
  vars: {target: node3, own: play}
  tasks:
    - {name: Imported, debug: {msg: "{{ [own, playbook_dir | basename] }}"}}
