# Behind ConnectX bridges, Fabric Manager's unit finds its port with ibstat, and starts NVIDIA's subnet manager on it.
- import_tasks: ../../../read_apt_sources.yml

- name: Look for what Fabric Manager needs for the bridges
  shell: |
    PATH=$PATH:/usr/sbin:/sbin:/opt/nvidia/nvlsm/sbin
    command -v ibstat >/dev/null || echo infiniband-diags
    command -v nvlsm >/dev/null && exit
    echo nvlsm
    if [ "$FAMILY" = Debian ]; then apt-cache madison nvlsm; else dnf -qy repoquery nvlsm; fi | grep -q . || echo no source
  environment: {FAMILY: "{{ ansible_facts.os_family }}"}
  register: bridge_lacks
  changed_when: false

- include_tasks: "{{ cuda_source_tasks }}"
  vars: {source: "{{ cuda_source }}"}
  when: "'no source' in bridge_lacks.stdout_lines"

- include_tasks: ../../../transaction.yml
  vars:
    wanted: "{{ bridge_lacks.stdout_lines | reject('==', 'no source') | list }}"
  when: bridge_lacks.stdout != ''

- name: Load ib_umad at boot
  copy:
    content: "# Written by clusterctl bootstrap, for Fabric Manager.\nib_umad\n"
    dest: /etc/modules-load.d/clusterctl-nvswitch.conf
    mode: "0644"

- name: Load ib_umad
  shell:
    cmd: |
      PATH=$PATH:/usr/sbin:/sbin
      modprobe ib_umad && exit
      echo "Fabric Manager needs the module ib_umad. Ubuntu has it in linux-modules-extra-$(uname -r)." >&2
      exit 1
    creates: /sys/module/ib_umad
