"""Moving files between the controller and nodes, sending only what the other end lacks."""
