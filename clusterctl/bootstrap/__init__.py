"""What bootstrap does besides running playbooks/bootstrap.yml: its checks, and the user's own steps."""
