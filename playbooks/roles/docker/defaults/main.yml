# true: install Docker. false: leave it alone. auto: where NVIDIA's toolkit is wanted and there is no podman.
clusterctl_docker: auto

# Put the login in the group docker, which is as powerful as root. auto: only if its sudo needs no password.
clusterctl_docker_group: auto

# The packages to install, from the node's present sources. Empty: the distribution's, or on RHEL, Docker's own.
clusterctl_docker_packages: []

# Docker's own repository, or a mirror of it. Only RHEL and its rebuilds need it.
clusterctl_docker_url: https://download.docker.com
