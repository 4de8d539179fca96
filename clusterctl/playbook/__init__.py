"""Playbooks, in Ansible's language. What is accepted means what it means there; the rest is refused."""
