- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      lab: machine
      prepare: |
        unit() {
          printf '[Service]\nExecStart=%s\nExecReload=/bin/true\n%b\n' "$2" "$3" >/usr/lib/systemd/system/case-$1.service
        }
        for name in a b c d t@; do unit $name '/bin/sleep 1000' '[Install]\nWantedBy=case.target'; done
        unit static '/bin/sleep 1000'
        unit broken /bin/false Type=oneshot
        printf '[Unit]\n' >/etc/systemd/system/case.target
        printf '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=case.target\n' >/etc/systemd/user/case-user.service
        systemctl enable --now case-b; systemctl mask case-d
      watch: [/etc/systemd/system/case.target.wants, /etc/systemd/system/case-c.service,
              /etc/systemd/system/case-d.service, /etc/systemd/user/case.target.wants, /etc/hostname]
      # Hundreds of properties, among them times and process ids. Some are shown instead.
      ignore: [status]
  tasks:
    - {name: Started, systemd: {name: case-a, state: started, enabled: true, daemon-reload: true}, register: a}
    - {name: Stopped, systemd_service: {name: case-b.service, state: stopped, enabled: false}, register: b}
    - {name: Masked, systemd: {name: case-c, masked: true}, register: c}
    - {name: Unmasked, systemd: {name: case-d, masked: false, enabled: true, force: true, state: reloaded}, register: r}
    - {name: Static, systemd: {name: case-static, enabled: true, state: restarted, no_block: true}, register: r}
    - {name: Instance, systemd: {unit: case-t@1, enabled: true, state: started}, register: r}
    - {name: For all users, systemd: {name: case-user, enabled: true, scope: global}, register: r}
    - {name: Only a reload, systemd: {daemon_reload: true}, register: r}
    - {name: Broken, systemd: {name: case-broken, state: started}, register: r}
    - {name: Missing, systemd: {name: case-none, state: stopped}, register: r}
    - {name: Only looked at, systemd: {name: case-none, masked: false}, register: r}
    - {name: As a service, service: {name: case-a, state: restarted, enabled: true, sleep: 1, daemon_reload: true}, register: r}
    - {name: Services, service_facts: {}}
    - name: Seen
      debug:
        msg:
          - "{{ [a, b, c] | map(attribute='status') | map(attribute='ActiveState') | list }}"
          - "{{ [a.status.Id, b.status.UnitFileState, c.status.LoadState] }}"
          - "{{ ansible_facts.services | dict2items | selectattr('key', 'match', 'case|ssh$') | sort(attribute='key') | list }}"
    - {name: Host name, hostname: {name: gpu1.example}, register: r}
    - {name: Named, command: uname -n, register: r}
