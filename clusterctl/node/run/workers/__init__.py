"""Starting and ending the processes of one stage, on the host or in a container."""
