"""A run's life on the nodes: its record, its supervisors and its coordinator."""
