"""How a run has gone: its progress, timeline and use of resources."""
