"""Modules that bring things to a node from elsewhere."""
