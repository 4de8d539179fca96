# Without it the driver starts each idle GPU anew for every program, and even nvidia-smi can take half a minute.
- name: Turn on persistence mode
  vars: {ansible_become: "{{ needs_sudo }}"}
  block:
    - name: Write the unit for persistence mode
      copy:
        src: clusterctl-nvidia-persistence.service
        dest: /etc/systemd/system/
        mode: "0644"

    # A reload of systemd can take the GPUs away from running containers.
    - name: Turn on persistence mode
      shell: systemctl --quiet --no-reload enable $UNIT && systemctl restart $UNIT
      environment: {UNIT: clusterctl-nvidia-persistence}
  rescue:
    - name: Go on without persistence mode
      set_fact:
        left_undone: "{{ left_undone + ['persistence mode (see `journalctl -u clusterctl-nvidia-persistence`)'] }}"
