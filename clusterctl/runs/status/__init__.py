"""A run's state, worked out from its records."""
