- include_tasks: "{{ cuda_source_tasks }}"
  vars: {source: "{{ cuda_source }}"}
  when: not chosen_driver_packages

- name: With apt
  when: ansible_facts.os_family == 'Debian'
  block:
    # By itself, since apt reads the pin that it brings only as it starts.
    - include_tasks: ../../../transaction.yml
      vars:
        wanted: ["nvidia-driver-pinning-{{ driver_to_install }}"]
      when: not chosen_driver_packages

    - include_tasks: ../../../transaction.yml
      vars:
        wanted: "{{ chosen_driver_packages or [driver_package] }}"
        with_recommends: true

- name: With dnf
  when: ansible_facts.os_family == 'RedHat'
  block:
    # RHEL 10 and Fedora have no module streams. There the version that is asked for below is all the choice there is.
    - name: Choose driver {{ driver_to_install }}
      command:
        argv: [dnf, -qy, module, enable, "nvidia-driver:{{ branch_to_install }}-{{ kind_of_stream }}"]
      vars:
        kind_of_stream: "{{ 'open' if clusterctl_nvidia_modules == 'open' else 'dkms' }}"
      when: not chosen_driver_packages and cuda_system in ['rhel8', 'rhel9', 'amzn2023']

    - name: Look for DKMS
      shell: command -v dkms || dnf -qy repoquery dkms
      register: dkms_offer
      changed_when: false
      when: not chosen_driver_packages

    - name: Check for DKMS
      fail:
        msg: The driver needs dkms, which is in EPEL. Enable EPEL (on Rocky and Alma, `dnf install epel-release`).
      when: not chosen_driver_packages and dkms_offer.stdout == ''

    - include_tasks: ../../../transaction.yml
      vars:
        wanted: >-
          {{ chosen_driver_packages
             or [driver_package ~ '-' ~ driver_to_install ~ ('' if '.' in driver_to_install else '.*')] }}
        with_recommends: true
