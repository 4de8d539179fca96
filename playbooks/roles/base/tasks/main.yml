- name: Look for the basic tools and a time service
  shell: |
    PATH=$PATH:/usr/sbin:/sbin
    for program in ip gcc g++ make git; do command -v $program >/dev/null || echo lacks $program; done
    ls /usr/include/python3*/Python.h >/dev/null 2>&1 || echo lacks Python.h
    # Without pam_systemd, a login has no systemd of its own that could bring its runs back after a reboot.
    if [ -d /run/systemd/system ] && ! grep -rqs pam_systemd /etc/pam.d/; then
      command -v crontab >/dev/null || echo lacks cron
    fi
    if [ -e /.dockerenv ] || [ -e /run/.containerenv ] || systemd-detect-virt --quiet --container 2>/dev/null; then
      echo container
    elif grep -Eqsx 'chronyd|ntpd|ntpd-rs|ntp-daemon|systemd-timesyn|phc2sys|timemaster|timed' /proc/[0-9]*/comm; then
      echo time runs
    else
      for service in chronyd chrony ntpsec ntpd ntp openntpd systemd-timesyncd; do
        case $(systemctl is-enabled $service 2>/dev/null) in enabled | disabled) echo time idle $service ;; esac
      done
      # A time service that was masked still has its package, which an install of chrony would remove.
      dpkg-query -Wf '${db:Status-Abbrev}${Provides}\n' 2>/dev/null | grep -q '^.i.*time-daemon' && echo time installed
    fi
    true
  register: base_look
  changed_when: false
  check_mode: false

- name: Install the basic tools
  include_tasks: ../../../install.yml
  vars:
    wanted: "{{ base_lacks | map('extract', base_packages, package_family) | list }}"
  when: base_lacks | length > 0

- name: Keep the clock right
  systemd:
    name: "{{ idle_time_service or ('chronyd' if package_family == 'RedHat' else 'chrony') }}"
    state: started
    enabled: true
  vars: {ansible_become: "{{ needs_sudo }}"}
  when:
    - needs_time_sync and has_root and has_systemd and not time_is_masked
    - idle_time_service is truthy or (can_install and not ansible_check_mode)

- name: Start cron, which brings runs back after a reboot
  systemd:
    name: "{{ 'crond' if package_family == 'RedHat' else 'cron' }}"
    state: started
    enabled: true
  vars: {ansible_become: "{{ needs_sudo }}"}
  when: "'cron' in base_lacks and can_install and not ansible_check_mode"

- name: Set the login's limits
  include_tasks: limits.yml
  when: has_root and login_limits | length > 0

# Otherwise the first user to launch would own it, and could remove the others' leases.
- name: Make the folder in which users lease slots
  file: {path: /var/tmp/clusterctl-leases, state: directory, owner: root, group: root, mode: "1777", follow: false}
  vars: {ansible_become: "{{ needs_sudo }}"}
  when: has_root

- name: Let runs outlive the login
  include_tasks: logind.yml
  when: has_root and has_systemd and clusterctl_logind | bool

- name: Note what could not be set
  set_fact:
    left_undone: "{{ left_undone + undone }}"
  vars:
    undone: >-
      {{ (['limits'] if not has_root and login_limits else [])
         + (['logind settings'] if not has_root and has_systemd and clusterctl_logind | bool else [])
         + (['time sync' if has_systemd else 'time sync (there is no systemd)']
            if needs_time_sync and not (has_root and has_systemd)
            else ['time sync (its service is masked)'] if needs_time_sync and time_is_masked else []) }}
  when: undone | length > 0
