# Ansible's YAML format. Hosts rank in the order in which they first appear.
all:
  vars:
    steps: 100
  children:
    train:
      vars:
        ansible_user: ubuntu
        ansible_ssh_common_args: -o ProxyJump=bastion.example.org
      children:
        h100:
          hosts:
            gpu[01:04].example.org:
              slots: 8
        a100:
          hosts:
            gpu05:
              ansible_host: 198.51.100.15
              ansible_port: 2223
              slots: 4
