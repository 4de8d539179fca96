"""The one process of a run that decides: when to start, whether it hangs, and whether to restart."""
