# The driver to install on nodes with an NVIDIA GPU and no driver: a branch such as 580, a version such as 580.95.05,
# or true for branch 580. false: install none.
clusterctl_nvidia_driver: false

# The kernel modules: open, or proprietary for GPUs before Turing, such as the V100.
clusterctl_nvidia_modules: open

# Other packages than NVIDIA's, from the node's present sources, such as [nvidia-driver-570-server] on Ubuntu.
clusterctl_nvidia_driver_packages: []

# What the modules are built against. Empty: the headers of the running kernel, and of those to come.
clusterctl_kernel_headers: []

# true: install Fabric Manager, at exactly the driver's version. false: never.
# auto: with the driver, if there is an NVSwitch.
clusterctl_fabric_manager: auto

# Hold the driver and Fabric Manager at their version, so that no unattended upgrade breaks the loaded module.
clusterctl_nvidia_hold: true

# Start nvidia-persistenced and turn on persistence mode, now and at each boot, where a GPU has it off.
clusterctl_nvidia_persistence: true

# Reboot a node whose driver needs it. Otherwise bootstrap only says so.
clusterctl_allow_reboot: false

# NVIDIA's CUDA repositories, or a mirror of them: the folder that holds ubuntu2404/, rhel9/ and the others.
clusterctl_cuda_url: https://developer.download.nvidia.com/compute/cuda/repos

# The name of the signing key's file in the repository. Empty: the one that is known for the node's system.
clusterctl_cuda_key: ""
