"""Copying checkpoints off the cluster, with the job's own command. docs/uploads.md has the rules."""
