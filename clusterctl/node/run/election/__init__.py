"""Replacing a coordinator that is gone. docs/architecture.md has the argument."""
