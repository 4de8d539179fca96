"""The process that owns a run's work on one node, and the watchdog that is its parent."""
