"""Modules that run what the user wrote."""
