"""One module for each command. It parses the options, calls the service and has the result rendered."""
