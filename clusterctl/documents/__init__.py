"""Users' files, read with the file and line of every value."""
