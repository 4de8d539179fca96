"""A run's folder on one node: reading it in any format, and the notes and daemons that belong to it."""
