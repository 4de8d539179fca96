"""Runs that go through Slurm. On each allocated node a Slurm task starts the usual supervisor, and copies its record to
shared storage, where the login node reads it.
"""
