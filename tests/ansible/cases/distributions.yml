# Each distribution's release files, laid over the lab's Debian.
- hosts: node1
  gather_facts: false
  become: true
  vars:
    case:
      passes: [first]
      prepare: |
        cat >/usr/local/bin/become <<'END'
        #!/bin/sh
        rm -f /etc/*-release /etc/debian_version /usr/lib/os-release
        printf '%b\n' "$1" | tr ';' '\n' >/etc/os-release; shift
        while [ $# != 0 ]; do printf '%b\n' "$2" >/etc/$1; shift 2; done
        END
        chmod +x /usr/local/bin/become
  tasks:
    - name: Become Ubuntu
      command:
        argv:
          - become
          - 'PRETTY_NAME="Ubuntu 22.04.4 LTS";NAME="Ubuntu";VERSION_ID="22.04";VERSION="22.04.4 LTS (Jammy Jellyfish)";VERSION_CODENAME=jammy;ID=ubuntu;ID_LIKE=debian;UBUNTU_CODENAME=jammy'
          - debian_version
          - 'bookworm/sid'
    - {name: Ubuntu, register: r, setup: &look {gather_subset: "!all,!min,distribution", filter: [distribution, ansible_distribution_*version, distribution_release, os_family]}}
    - name: Become Debian
      command:
        argv:
          - become
          - 'PRETTY_NAME="Debian GNU/Linux 13 (trixie)";NAME="Debian GNU/Linux";VERSION_ID="13";VERSION="13 (trixie)";VERSION_CODENAME=trixie;ID=debian'
          - debian_version
          - '13.1'
    - {name: Debian, register: r, setup: *look}
    - name: Become Debian testing
      command:
        argv:
          - become
          - 'PRETTY_NAME="Debian GNU/Linux forky/sid";NAME="Debian GNU/Linux";VERSION_CODENAME=forky;ID=debian'
          - debian_version
          - 'forky/sid'
    - {name: Debian testing, register: r, setup: *look}
    - name: Become RHEL
      command:
        argv:
          - become
          - 'NAME="Red Hat Enterprise Linux";VERSION="9.4 (Plow)";ID="rhel";ID_LIKE="fedora";VERSION_ID="9.4"'
          - redhat-release
          - 'Red Hat Enterprise Linux release 9.4 (Plow)'
    - {name: RHEL, register: r, setup: *look}
    - name: Become Rocky
      command:
        argv:
          - become
          - 'NAME="Rocky Linux";VERSION="9.3 (Blue Onyx)";ID="rocky";ID_LIKE="rhel centos fedora";VERSION_ID="9.3"'
          - redhat-release
          - 'Rocky Linux release 9.3 (Blue Onyx)'
          - rocky-release
          - 'Rocky Linux release 9.3 (Blue Onyx)'
    - {name: Rocky, register: r, setup: *look}
    - name: Become Alma
      command:
        argv:
          - become
          - 'NAME="AlmaLinux";VERSION="8.9 (Midnight Oncilla)";ID="almalinux";ID_LIKE="rhel centos fedora";VERSION_ID="8.9"'
          - redhat-release
          - 'AlmaLinux release 8.9 (Midnight Oncilla)'
    - {name: Alma, register: r, setup: *look}
    - name: Become CentOS
      command:
        argv:
          - become
          - 'NAME="CentOS Linux";VERSION="7 (Core)";ID="centos";ID_LIKE="rhel fedora";VERSION_ID="7"'
          - redhat-release
          - 'CentOS Linux release 7.9.2009 (Core)'
          - centos-release
          - 'CentOS Linux release 7.9.2009 (Core)'
    - {name: CentOS, register: r, setup: *look}
    - name: Become CentOS Stream
      command:
        argv:
          - become
          - 'NAME="CentOS Stream";VERSION="9";ID="centos";ID_LIKE="rhel fedora";VERSION_ID="9"'
          - redhat-release
          - 'CentOS Stream release 9'
          - centos-release
          - 'CentOS Stream release 9'
    - {name: CentOS Stream, register: r, setup: *look}
    - name: Become Fedora
      command:
        argv:
          - become
          - 'NAME="Fedora Linux";VERSION="40 (Server Edition)";ID=fedora;VERSION_ID=40;VERSION_CODENAME=""'
          - redhat-release
          - 'Fedora release 40 (Forty)'
          - fedora-release
          - 'Fedora release 40 (Forty)'
    - {name: Fedora, register: r, setup: *look}
    - name: Become Oracle
      command:
        argv:
          - become
          - 'NAME="Oracle Linux Server";VERSION="8.9";ID="ol";ID_LIKE="fedora";VERSION_ID="8.9"'
          - redhat-release
          - 'Red Hat Enterprise Linux release 8.9 (Ootpa)'
          - oracle-release
          - 'Oracle Linux Server release 8.9'
    - {name: Oracle, register: r, setup: *look}
    - name: Become Amazon
      command:
        argv:
          - become
          - 'NAME="Amazon Linux";VERSION="2023";ID="amzn";ID_LIKE="fedora";VERSION_ID="2023";PRETTY_NAME="Amazon Linux 2023.4.20240416"'
          - system-release
          - 'Amazon Linux release 2023.4.20240416 (Amazon Linux)'
    - {name: Amazon, register: r, setup: *look}
    - name: Become SLES
      command:
        argv:
          - become
          - 'NAME="SLES";VERSION="15-SP5";VERSION_ID="15.5";PRETTY_NAME="SUSE Linux Enterprise Server 15 SP5";ID="sles";ID_LIKE="suse"'
    - {name: SLES, register: r, setup: *look}
    - name: Become Leap
      command:
        argv:
          - become
          - 'NAME="openSUSE Leap";VERSION="15.6";ID="opensuse-leap";ID_LIKE="suse opensuse";VERSION_ID="15.6";PRETTY_NAME="openSUSE Leap 15.6"'
    - {name: Leap, register: r, setup: *look}
    - name: Become openEuler
      command:
        argv:
          - become
          - 'NAME="openEuler";VERSION="22.03 (LTS-SP3)";ID="openEuler";VERSION_ID="22.03";PRETTY_NAME="openEuler 22.03 (LTS-SP3)"'
          - openEuler-release
          - 'openEuler release 22.03 (LTS-SP3)'
          - system-release
          - 'openEuler release 22.03 (LTS-SP3)'
    - {name: openEuler, register: r, setup: *look}
