"""Reading playbooks, roles and Ansible's settings, and checking them before any node is touched."""
