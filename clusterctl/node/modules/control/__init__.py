"""Modules that only answer."""
