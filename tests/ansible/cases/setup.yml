- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      passes: [first]
      prepare: |
        ip link add eth1 address 02:00:00:00:01:01 type veth peer name my-peer address 02:00:00:00:01:02
        echo 1 | tee /proc/sys/net/ipv6/conf/eth1/addr_gen_mode >/proc/sys/net/ipv6/conf/my-peer/addr_gen_mode
        ip link set eth1 up; ip link set my-peer up
        # These lead to the node's own other end of the pair, and no further.
        ip address add 192.0.2.2/24 broadcast + dev eth1; ip address add 192.0.2.3/24 dev eth1
        ip address add 198.51.100.2/25 dev eth1 label eth1:x; ip address add 2001:db8::2/64 dev eth1 nodad
        ip route add default via 192.0.2.1; ip -6 route add default via 2001:db8::1
        printf '# Mine\nnameserver 127.0.0.1\nsearch a.example b.example\noptions ndots:2 rotate\ndomain a.example\n' >/etc/resolv.conf
        printf '127.0.0.1 localhost\n127.0.1.1 node1.a.example node1\n' >/etc/hosts
        printf 'DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE=22.04\nDISTRIB_CODENAME=jammy\nDISTRIB_DESCRIPTION="Ubuntu 22.04.4 LTS"\n' >/etc/lsb-release
        echo 0123456789abcdef0123456789abcdef >/etc/machine-id; rm -f /var/lib/dbus/machine-id
        mkdir -p /etc/ansible/facts.d /case/facts; cd /etc/ansible/facts.d
        echo '{"count": 8}' >json.fact; printf '[Gpu]\nKind = h100\n' >ini.fact; echo 1 >other.txt
        printf '#!/bin/sh\necho "[1, 2]"\n' >program.fact; chmod +x program.fact; echo '"there"' >/case/facts/elsewhere.fact
        mkdir /case/disk; mount -t tmpfs -o size=1m,nr_inodes=100 /dev/case /case/disk
        mkdir /case/disk/part /case/bound; mount --bind /case/disk/part /case/bound
        ssh-keygen -y -f /etc/ssh/ssh_host_ed25519_key >/etc/ssh/ssh_host_ed25519_key.pub
      # The kernel's choice of tmpfs options, and random keys.
      mask: [',inode64', 'AAAA[\w+/=]+']
  tasks:
    - name: Facts that are the same on every machine
      setup:
        filter: [ansible_all_ip*, default_ip*, ansible_eth1*, ansible_lo, ansible_my_peer, dns, domain, fqdn, hostname, nodename,
                 ansible_*_id, ansible_user_*, ansible_local, lsb, mounts, os_family, pkg_mgr, ansible_ssh_host*, system,
                 distribution, distribution_release, distribution_major_version, distribution_file*, is_chroot,
                 service_mgr, virtualization_type, virtualization_role]
      register: r
    - {name: Another folder, setup: {fact_path: /case/facts, gather_subset: ["!all", "!min", local], gather_timeout: 5}, register: r}
    - {name: A fact as a subset, setup: {gather_subset: "!all,!min,user_id"}, register: r}
    - {name: Less than the least, setup: {gather_subset: "!all,!user", filter: [user_id, hostname, interfaces]}, register: r}
    - {name: One more, setup: {gather_subset: network, filter: [hostname, all_ipv6_addresses, mounts]}, register: r}
    - {name: One fewer, setup: {gather_subset: "!network", filter: [hostname, interfaces, virtualization_role]}, register: r}
    - {name: No such subset, setup: {gather_subset: nothing}, register: r}
    - {name: All, setup: {}}
    - name: As other programs see them
      shell: |
        set -ex
        [ "{{ ansible_kernel }} {{ ansible_kernel_version }} {{ ansible_machine }}" = "$(uname -rvm)" ]
        [ {{ ansible_distribution_version }} = $(cat /etc/debian_version) ]
        [ {{ ansible_distribution_minor_version }} = $(cut -d. -f2 /etc/debian_version) ]
        [ {{ ansible_memtotal_mb }} = $(free -m | awk '/Mem/ {print $2}') ]
        [ {{ ansible_processor_vcpus }} = $(grep -c ^processor /proc/cpuinfo) ]
        [ {{ ansible_processor_nproc }} = $(nproc) ]
        [ {{ ansible_userspace_bits }} = $(getconf LONG_BIT) ]
        [ "{{ ansible_devices | sort | join(' ') }}" = "$(LC_ALL=C ls /sys/block | xargs)" ]
        [ "$(date -ud @{{ ansible_date_time.epoch }} '+%FT%TZ %F %T %A %w %W %z')" = "{{
          ['iso8601', 'date', 'time', 'weekday', 'weekday_number', 'weeknumber', 'tz_offset'] | map('extract', ansible_date_time) | join(' ') }}" ]
    - {name: Shapes, debug: {msg: ["{{ ansible_date_time | sort }}", "{{ ansible_python | sort }}", "{{ ansible_memory_mb | sort }}", "{{ ansible_interfaces | select('match', 'eth|lo|my') | sort }}"]}}
