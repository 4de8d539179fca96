"""Runs as the controller sees them: planning, launching, reading and stopping."""
