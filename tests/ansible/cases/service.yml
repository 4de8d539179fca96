# A light node has systemd installed but not running, which Ansible takes for systemd unless `use` says otherwise.
- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      prepare: |
        for name in case-a case-b; do
        cat >/etc/init.d/$name <<END
        #!/bin/sh
        ### BEGIN INIT INFO
        # Provides: $name
        # Required-Start:
        # Required-Stop:
        # Default-Start: 2 3 4 5
        # Default-Stop: 0 1 6
        ### END INIT INFO
        [ \$1 = status ] || echo $name "\$@" >>/case/calls
        case \$1 in
          start|restart) touch /run/$name;;
          stop) rm -f /run/$name;;
          status) [ -e /run/$name ] || exit 3;;
        esac
        END
        chmod +x /etc/init.d/$name
        done
        update-rc.d case-b defaults; touch /run/case-b
      watch: [/case, /etc/rc2.d/S01case-a, /etc/rc2.d/S01case-b, /etc/rc2.d/K01case-b]
  tasks:
    - {name: Started, service: {name: case-a, state: started, enabled: true, use: service}, register: r}
    - {name: Stopped, service: {name: case-b, state: stopped, enabled: false, use: service}, register: r}
    - {name: Restarted, service: {name: case-a, state: restarted, arguments: now please, use: service}, register: r}
    - {name: Reloaded, service: {name: case-a, state: reloaded, use: service}, register: r}
    - {name: Found by a pattern, service: {name: case-b, state: started, pattern: sshd, use: service}, register: r}
    - {name: Missing, service: {name: case-none, state: started, use: service}, register: r}
    - {name: Services, service_facts: {}}
    - {name: Seen, debug: {msg: "{{ [ansible_facts.services['case-a'], ansible_facts.services['case-b']] }}"}}
