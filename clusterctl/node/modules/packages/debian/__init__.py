"""Packages, repositories and keys of the Debian family: apt and dpkg."""
