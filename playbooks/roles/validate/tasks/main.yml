# These roles come last, and a typo should not wait for an hour of installs.
- import_role: {name: environment, tasks_from: read.yml}
  tags: [environment]

- import_role: {name: ssh_container, tasks_from: check.yml}
  tags: [ssh_container]

- import_role: {name: slurm, tasks_from: check.yml}
  tags: [slurm]
