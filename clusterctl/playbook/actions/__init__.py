"""Modules that run on the controller, and the controller's half of those that move files."""
