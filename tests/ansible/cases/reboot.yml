- hosts: all
  gather_facts: false
  become: true
  vars:
    case: {lab: machine, passes: [check, first], ignore: [elapsed]}
  tasks:
    - {name: Leave a mark in memory, command: touch /run/mark}
    - {name: Reboot, reboot: {reboot_timeout: 120}, register: result}
    - {name: The mark is gone, stat: {path: /run/mark}, register: result}
    - {name: Connect, wait_for_connection: {timeout: 30}, register: result}
    - {name: Join a group, command: usermod -aG staff lab}
    - {name: The old login, command: id -Gn, become: false, register: result}
    - meta: reset_connection
    - {name: The new login, command: id -Gn, become: false, register: result}
