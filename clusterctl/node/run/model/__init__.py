"""The types of all that a run stores, and that its processes tell each other. Nothing here does I/O."""
