"""Runs as the controller sees them: planning, launching, reading and stopping. backend.py chooses SSH or Slurm."""
