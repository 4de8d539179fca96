"""How the processes of a run reach each other: heartbeats, the local socket, and files between workers."""
