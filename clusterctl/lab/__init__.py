"""A practice cluster on this machine."""
