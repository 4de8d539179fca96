- import_tasks: look.yml

- name: Provide the driver
  when: may_change_driver
  vars: {ansible_become: "{{ needs_sudo }}"}
  environment: "{{ proxy_environment }}"
  block:
    # One may have come from NVIDIA's installer or the machine's vendor, and packages on top of it break both.
    - name: Check the driver that is there
      fail:
        msg: >-
          It has driver {{ driver_now.version }}, and clusterctl_nvidia_driver is {{ driver_asked_for }}. Bootstrap replaces
          no driver: remove this one first, or set clusterctl_nvidia_driver to true to keep it.
      when:
        - driver_now.version != '' and driver_asked_for != ''
        - not (driver_now.version ~ '.').startswith(driver_asked_for ~ '.')

    - name: Check the branch
      fail:
        msg: >-
          NVIDIA packaged branches before 580 in another way. Name the packages for branch {{ branch_to_install }} in
          clusterctl_nvidia_driver_packages.
      when: driver_is_asked_for and driver_is_missing and branch_to_install | int < 580 and not chosen_driver_packages

    - name: The driver would be set up
      debug:
        msg: "{{ driver_plans | join(' ') }}"
      changed_when: true
      when: ansible_check_mode and driver_plans | length > 0
      vars:
        driver_plans: >-
          {{ [driver_is_asked_for and driver_is_missing
                and (chosen_driver_packages | join(', ') or 'Driver ' ~ driver_to_install) ~ ' would be installed.',
              fabric_manager_is_missing and 'Fabric Manager would be installed.',
              clusterctl_nvidia_hold | bool and (driver_is_missing or driver_now.not_held)
                and 'The packages would be held.',
              clusterctl_allow_reboot | bool and (driver_is_missing or driver_now.needs_reboot)
                and 'The node would be rebooted, if the driver needs it.'] | select | list }}

    - include_tasks: change.yml
      when: not ansible_check_mode

- include_tasks: persistence.yml
  when: needs_persistence and has_root and has_systemd

- name: Note what cannot be installed
  set_fact:
    left_undone: "{{ left_undone + driver_parts_lacking | map('regex_replace', '$', why_no_services) | list }}"
  when: not may_change_driver and driver_parts_lacking | length > 0
  vars:
    driver_parts_lacking: >-
      {{ [driver_is_asked_for and driver_now.version == '' and 'the NVIDIA driver',
          fabric_manager_is_wanted and not driver_now.fabric_manager_runs and 'Fabric Manager'] | select | list }}

- name: What the driver still needs
  debug:
    msg: "{{ driver_needs }}"
  when: driver_needs != ''
  vars:
    driver_needs: "{{ lookup('template', 'needs.j2') | default('', true) | trim }}"
