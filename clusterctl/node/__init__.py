"""What is shipped to nodes. Standard library only, for Python 3.8 and later."""
