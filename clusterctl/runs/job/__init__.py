"""Reading a job. keys.py has the table of its keys. Nothing here reaches a node."""
