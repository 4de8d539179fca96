"""Making nodes a training cluster: the checks and questions around playbooks/bootstrap.yml, and running it."""
