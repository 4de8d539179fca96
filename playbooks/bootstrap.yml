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
    needs_sudo: "{{ ansible_facts.user_uid != 0 }}"
  roles:
    - {role: python, tags: [always]}
    - {role: survey, tags: [always]}
    - {role: mirror, tags: [always]}
    - {role: before, tags: [before]}
    # After your own steps, which may write a requirements file or set a variable.
    - {role: validate}
    - {role: base, tags: [base]}
    - {role: etc_hosts, tags: [base, peers]}
    - {role: firewall, tags: [firewall, peers]}
    - {role: packages, tags: [packages]}
    - {role: sshd, tags: [sshd]}
    - {role: keys, tags: [keys, peers]}
    - {role: storage, tags: [storage]}
    # After the mounts, since it may be on one.
    - {role: work_root, tags: [base, packages]}
    - {role: nvidia_driver, tags: [nvidia_driver]}
    - {role: ascend, tags: [ascend]}
    # After the drivers, which count the slots.
    - {role: hostfiles, tags: [hostfiles, peers]}
    - {role: docker, tags: [docker]}
    - {role: nvidia_toolkit, tags: [nvidia_toolkit]}
    - {role: environment, tags: [environment]}
    - {role: ssh_container, tags: [ssh_container]}
    - {role: slurm, tags: [slurm]}
    - {role: after, tags: [after]}
  post_tasks:
    - name: Left for an administrator
      debug:
        msg: "{{ lookup('template', 'left_undone.j2') | trim }}"
      when: missing_packages | length > 0 or left_undone | length > 0
      tags: [always]

    # Last, so that a node whose driver waits for a reboot gets all the rest.
    - import_role: {name: environment, tasks_from: verify.yml}
      tags: [environment]
