"""Running plays: the engine, batches of nodes, one task on one node, variables and connections."""
