"""A run's logs, read from its nodes and merged."""
