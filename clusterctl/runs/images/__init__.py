"""Getting a job's container image onto its nodes."""
