# What `clusterctl bootstrap` runs. To extend it, copy this folder and use `clusterctl play`.
# Each role's defaults/main.yml lists its variables.
- name: Make the nodes a training cluster
  hosts: all
  gather_facts: false  # The first role does, once the node has a Python.
  vars:
    # $HOME and not the account's home, so that a loopback lab node stays in its own folder.
    login_home: "{{ ansible_facts.env.HOME }}"
    # An inventory may ask for sudo everywhere, but keys and environments belong to the login.
    ansible_become: false
    ansible_become_user: root
  roles:
    - {role: python, tags: [always]}
    - {role: packages, tags: [packages]}
    - {role: keys, tags: [keys]}
    - {role: hostfiles, tags: [hostfiles]}
    - {role: environment, tags: [environment]}
