# What goes into the environment that jobs use by default. An empty list makes no environment.
clusterctl_packages: [torch==2.13.0, deepspeed==0.20.3, numpy]

# The interpreter on the nodes that the environment is made from.
clusterctl_python: "{{ ansible_facts.python.executable }}"

# nodes: each node downloads for itself. controller: this machine downloads once and sends the wheels.
clusterctl_wheels_from: nodes

# Those of the packages that publish no wheel. The controller builds theirs, so they must be pure Python.
clusterctl_source_only: [deepspeed]

# More arguments for pip wherever it downloads, such as [--index-url, URL].
clusterctl_pip_args: []
