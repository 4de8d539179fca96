"""What clusterctl can do, as async functions that the command line and the Python API both call."""
