- name: Keep the description that was made for another driver
  command: mv --backup=numbered /etc/cdi/nvidia.yaml /etc/cdi/nvidia.yaml.old
  when: toolkit_now.cdi == 'stale'

# Under NVIDIA's own name for it, since two files in one folder that describe the same GPU cancel each other.
- name: Describe the GPUs for podman
  shell: umask 022 && nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml
  when: toolkit_now.cdi != 'no driver'

- name: podman has to wait for the driver
  debug:
    msg: podman needs a description of the GPUs, which takes a working driver. Bootstrap again once nvidia-smi works.
  when: toolkit_now.cdi == 'no driver'
