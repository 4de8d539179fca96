- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      prepare: |
        printf '# Mine\n\nnet.ipv4.ip_default_ttl = 60\n  ; also\nnet.ipv4.tcp_syn_retries = 3\nnet.ipv4.ip_default_ttl=59\nnet.ipv4.tcp_fin_timeout = 9\n' >/etc/sysctl.conf
        echo 'net.ipv4.tcp_keepalive_time = 77' >/case/ready.conf; cp /case/ready.conf /case/set.conf
      watch: [/case, /etc/sysctl.conf]
  tasks:
    - {name: Replaced, ansible.posix.sysctl: {name: net.ipv4.ip_default_ttl, value: 61}, register: r}
    - {name: Several numbers, sysctl: {key: net.ipv4.tcp_rmem, val: 4096  87380 6291456, sysctl_set: true}, register: r}
    - {name: A truth in a new file, sysctl: {name: net.ipv4.ip_forward, value: true, sysctl_file: /case/new.conf, reload: false}, register: r}
    - {name: Absent, sysctl: {name: net.ipv4.tcp_fin_timeout, state: absent}, register: r}
    - {name: In the file but not in force, sysctl: {name: net.ipv4.tcp_keepalive_time, value: "77", sysctl_file: /case/ready.conf}, register: r}
    - {name: Set though in the file, sysctl: {name: net.ipv4.tcp_keepalive_time, value: "78", sysctl_file: /case/set.conf, sysctl_set: true, reload: false}, register: r}
    - {name: Unknown, sysctl: {name: net.nothing, value: "1", sysctl_file: /case/bad.conf}, register: r}
    - {name: Unknown and set, sysctl: {name: net.nothing, value: "1", sysctl_file: /case/worse.conf, sysctl_set: true}, register: r}
    - {name: Unknown but ignored, sysctl: {name: net.nothing, value: "1", sysctl_file: /case/ignored.conf, ignoreerrors: true}, register: r}
    - {name: No value, sysctl: {name: net.ipv4.ip_forward}, register: r}
    - {name: In force, command: sysctl net.ipv4.ip_default_ttl net.ipv4.tcp_rmem net.ipv4.tcp_keepalive_time, register: r}
