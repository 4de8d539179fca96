"""Runs under Slurm. On each node a task starts the usual supervisor, and copies its record to shared storage."""
