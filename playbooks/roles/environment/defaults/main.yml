# docs/environments.md has the keys of a definition.

# What goes into the environment that jobs use by default. An empty list makes no environment.
clusterctl_packages: [torch==2.13.0, deepspeed==0.20.3, numpy]

# More environments: a definition for each name.
clusterctl_environments: {}

# The jobs whose own environment.yaml is made too.
clusterctl_jobs: []

# The interpreter on the nodes that a venv is made from, unless its definition names one.
clusterctl_python: "{{ ansible_facts.python.executable }}"

# nodes: each node downloads for itself. controller: this machine downloads everything once, and sends it.
clusterctl_wheels_from: nodes

# Packages that publish no wheel. The controller builds theirs, so they must be pure Python.
clusterctl_source_only: [deepspeed]

# More arguments for pip wherever it downloads, such as [--extra-index-url, URL].
clusterctl_pip_args: []

# A mirror in place of pip's own index.
clusterctl_pip_index: ""

# The build of torch==2.13.0, such as cu126 or cpu. auto: one that fits the nodes' drivers and GPUs.
clusterctl_torch_build: auto

# PyTorch's own index, or a mirror. It has a folder for each build.
clusterctl_torch_index: https://download.pytorch.org/whl

# false: do not try whether each environment's torch can use the GPUs.
clusterctl_torch_check: true

# A mirror that has conda's channels below it, by name.
clusterctl_conda_mirror: ""

# For the start of a repository's address, what to use instead: {"https://github.com/": "https://git.example.org/"}
clusterctl_git_mirrors: {}

# The conda, mamba or micromamba on the nodes. Empty: whichever is found, or else a micromamba that is fetched.
clusterctl_conda: ""

# The folder with the programs micromamba-PLATFORM, and their checksums.
clusterctl_micromamba_url: https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0
clusterctl_micromamba_sha256:
  linux-64: 366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
  linux-aarch64: 9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7
  osx-arm64: ec2a072f028e1a7cf20f3e2e74d5a8127cf5a5f27636375b5359811565f4e5be
