"""Packages, repositories and keys of the Red Hat family: dnf and rpm."""
