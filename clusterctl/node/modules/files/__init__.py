"""Modules that look at and edit files."""
