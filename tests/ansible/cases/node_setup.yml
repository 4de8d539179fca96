- hosts: all
  gather_facts: false
  vars:
    case:
      about: language
      nodes: 2
      prepare: chown lab /opt
      watch: [/opt/bench]
- import_playbook: ../../../benchmarks/node-setup.yml
