"""Runs on nodes that the controller logs in to itself."""
