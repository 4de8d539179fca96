"""The command line: a file a command, and all printing."""
