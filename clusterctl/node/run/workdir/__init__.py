"""A run's working directory: its code, what the job produced there, and the results that are kept."""
