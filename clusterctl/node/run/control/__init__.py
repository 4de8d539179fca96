"""What the controller calls on a node to check, install, start, stop and remove a run."""
