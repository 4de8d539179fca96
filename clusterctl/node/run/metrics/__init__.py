"""A run's progress and loss, and its nodes' use of processors, network and accelerators."""
