"""Playbook modules. Each is one function, whose keyword arguments are its parameters."""
