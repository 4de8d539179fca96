"""The leases by which runs share a node's devices."""
