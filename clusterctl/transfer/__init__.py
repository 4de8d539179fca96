"""Getting files from the controller to nodes, sending only what a node lacks."""
