"""Which nodes there are and how to reach them."""
