"""Modules for services, the kernel and the machine itself."""
