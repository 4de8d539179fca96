# By the PCI bus, since a bare node has no driver yet.
- name: Look at the node
  shell: |
    for device in /sys/bus/pci/devices/*; do
      { read -r vendor < "$device/vendor" && read -r class < "$device/class"; } 2>/dev/null || continue
      case $vendor:$class in
        0x10de:0x030[02]*) echo nvidia ;;
        0x10de:0x0680*) echo nvswitch ;;
        0x19e5:0x1200*) echo ascend ;;
        0x15b3:0x0207*) echo infiniband; echo connectx ;;
        *:0x0207* | *:0x0c06*) echo infiniband ;;
      esac
    done
    [ -e /dev/davinci_manager ] && echo ascend
    for adapter in /sys/class/infiniband/*; do [ -e "$adapter" ] && echo infiniband; done
    [ -d /run/systemd/system ] && echo systemd
    systemctl is-active --quiet firewalld 2>/dev/null && echo firewalld
    grep -iqs '^ENABLED=.\?yes' /etc/ufw/ufw.conf && (PATH=$PATH:/usr/sbin; command -v ufw >/dev/null) && echo ufw
    # The journal of dpkg is empty, and every package in a final state, unless its work was cut short or is going on.
    for entry in /var/lib/dpkg/updates/0*; do [ -e "$entry" ] && echo unfinished; done
    grep -Eqs '^Status: [a-z]+ (reinstreq|ok (half-|unpacked|triggers-))' /var/lib/dpkg/status && echo unfinished
    true
  register: surveyed
  changed_when: false
  check_mode: false

- name: Try sudo
  command: "true"
  vars: {ansible_become: true}
  when: clusterctl_use_root | bool and needs_sudo
  register: sudo_attempt
  changed_when: false
  failed_when: "'refused the password' in sudo_attempt.msg"
  check_mode: false

- name: Note what the node has
  set_fact:
    has_root: "{{ clusterctl_use_root | bool and (not needs_sudo or sudo_attempt.rc is defined) }}"
    has_systemd: "{{ 'systemd' in surveyed.stdout_lines }}"
    has_nvidia: "{{ 'nvidia' in surveyed.stdout_lines }}"
    has_nvswitch: "{{ 'nvswitch' in surveyed.stdout_lines }}"
    has_ascend: "{{ 'ascend' in surveyed.stdout_lines }}"
    has_infiniband: "{{ 'infiniband' in surveyed.stdout_lines }}"
    has_nvswitch_bridge: false
    active_firewalls: "{{ surveyed.stdout_lines | select('in', ['firewalld', 'ufw']) | list }}"
    # The roles add to these, and the playbook ends with one message about them.
    missing_packages: []
    left_undone: []

# The switches of an HGX B200 or B300 are not on the bus. Only root can read what tells their bridges from adapters.
- name: Look for bridges to NVSwitches
  when: has_root and has_nvidia and not has_nvswitch and 'connectx' in surveyed.stdout_lines
  block:
    - name: Look for bridges to NVSwitches
      shell: |
        for device in /sys/bus/pci/devices/*; do
          grep -qs 0x15b3 "$device/vendor" && grep -aqs SMDL=SW_MNG "$device/vpd" && echo bridge && break
        done
        true
      vars: {ansible_become: "{{ needs_sudo }}"}
      register: bridge_look
      changed_when: false
      check_mode: false

    - name: Note the NVSwitches
      set_fact: {has_nvswitch: true, has_nvswitch_bridge: true}
      when: bridge_look.stdout != ''

- name: Finish an install that was cut short
  include_tasks: unfinished_install.yml
  when: has_root and 'unfinished' in surveyed.stdout_lines and not ansible_check_mode
