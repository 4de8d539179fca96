# Also after a new kernel, whose headers make DKMS build the module again.
- name: Install the driver, or what its module lacks
  when: driver_is_asked_for and (driver_is_missing or driver_now.is_packaged and not driver_now.works and not driver_now.has_module)
  block:
    - include_tasks: headers.yml

    - include_tasks: install.yml
      when: driver_is_missing

    - include_tasks: look.yml

- name: Check that there is a driver
  fail:
    msg: >-
      {{ 'The packages brought no NVIDIA driver.' if driver_is_asked_for
         else 'Fabric Manager needs a driver. Add -e clusterctl_nvidia_driver=true.' }}
  when: driver_now.version == ''

- include_tasks: fabric_manager.yml
  when: fabric_manager_is_missing

- include_tasks: bridges.yml
  when: fabric_manager_is_wanted and has_nvswitch_bridge and not driver_now.fabric_manager_runs

- include_tasks: hold.yml
  when: clusterctl_nvidia_hold | bool and driver_now.not_held | length > 0

- name: Start Fabric Manager at boot
  systemd:
    name: nvidia-fabricmanager
    enabled: true
  when: fabric_manager_is_wanted

- name: Check that the module was built
  fail:
    msg: >-
      Driver {{ driver_now.version }} has no module for kernel {{ ansible_facts.kernel }}, so a reboot would not help.
      `dkms status` and /var/lib/dkms/nvidia/*/build/make.log tell why.
  when: not driver_now.works and not driver_now.has_module

- name: Reboot for the driver
  when: driver_now.needs_reboot and clusterctl_allow_reboot | bool
  block:
    - name: Reboot
      reboot:
        reboot_timeout: 1800  # A server with terabytes of memory takes its time.

    # The GPUs can be counted now.
    - name: Gathering Facts
      setup:
      vars: {ansible_become: false}

    - include_tasks: look.yml

- name: Check that the driver works
  fail:
    msg: >-
      Driver {{ driver_now.version }} does not work, though the node has booted with it. With Secure Boot, its module has to
      be signed by an enrolled key. `dmesg` may tell more. nvidia-smi says: {{ driver_now.complaint }}
  when: not driver_now.works and not driver_now.needs_reboot

- name: Start Fabric Manager
  systemd:
    name: nvidia-fabricmanager
    state: started
  when: fabric_manager_is_wanted and driver_now.works and not driver_now.fabric_manager_runs
