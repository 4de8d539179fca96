- name: Hold the driver at its version
  dpkg_selections:
    name: "{{ item }}"
    selection: hold
  loop: "{{ driver_now.not_held }}"
  when: ansible_facts.os_family == 'Debian'

- name: With dnf
  when: ansible_facts.os_family == 'RedHat'
  block:
    - include_tasks: ../../../transaction.yml
      vars:
        wanted: ["dnf-command(versionlock)"]

    - name: Hold the driver at its version
      command:
        argv: "{{ ['dnf', '-qy', 'versionlock', 'add'] + driver_now.not_held }}"
