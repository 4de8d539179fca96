"""Ansible's inventories, in INI and in YAML."""
