- name: Ask logind what it does at a logout
  shell: |
    ask() {
      busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager "$1"
    }
    kills=$(ask KillUserProcesses) || exit 0
    echo running
    case "$kills $(ask RemoveIPC)" in *true*) echo clears ;; esac
    [ -e "/var/lib/systemd/linger/$(id -un)" ] || echo stops
  register: logind
  changed_when: false
  check_mode: false

- name: Change logind's settings
  when: "'running' in logind.stdout_lines"
  vars: {ansible_become: "{{ needs_sudo }}"}
  block:
    - name: Make the folder for logind's settings
      file:
        path: /etc/systemd/logind.conf.d
        state: directory
        mode: "0755"
      when: "'clears' in logind.stdout_lines"

    - name: Keep processes and shared memory at a logout
      copy:
        content: |
          # Written by clusterctl bootstrap.
          [Login]
          KillUserProcesses=no
          RemoveIPC=no
        dest: /etc/systemd/logind.conf.d/zz-clusterctl.conf
        mode: "0644"
      when: "'clears' in logind.stdout_lines"

    # A restart could end a desktop's session.
    - name: Have logind read its settings
      command: systemctl kill --kill-who=main --signal=HUP systemd-logind
      when: "'clears' in logind.stdout_lines"

    # Rootless podman needs /run/user/UID to stay, and a user unit brings runs back after a reboot.
    - name: Let the login linger
      command:
        argv: [loginctl, enable-linger, --, "{{ ansible_facts.user_id }}"]
        creates: /var/lib/systemd/linger/{{ ansible_facts.user_id }}
      when: "'stops' in logind.stdout_lines"
