"""Downloading for nodes without internet. It runs in an agent on the controller, which Ctrl-C leaves running."""
