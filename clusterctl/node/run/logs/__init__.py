"""Recording, redacting, rotating and reading the output of a node's processes."""
