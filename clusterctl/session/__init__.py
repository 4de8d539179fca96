"""A node's agent: starting it, as the login user or through sudo, and calling its functions."""
