"""What a launch or a restart needs, whether it goes over SSH or through Slurm."""
