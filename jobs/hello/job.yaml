# Every rank adds its number to a sum, which shows that they can all talk to each other.
# To make it your own, put your code in this folder and name it in `command`.
description: An all-reduce, to show that the ranks can reach each other.
launcher: torchrun              # Or direct, deepspeed, mpirun, accelerate and others.
sync: .                         # Sent to every node, where it becomes the working directory.
command: [hello.py, --greeting, "{{ greeting }}"]
vars:
  greeting: Hello               # Change it with -e greeting=Hi
  use_cpu: false                # Use CPUs even where the node has GPUs.
env:
  CLUSTERCTL_USE_CPU: "{{ use_cpu }}"
# nodes: 2                      # Default: all.
# procs_per_node: 8             # Default: one for each GPU.
# secrets: [HF_TOKEN]           # Taken from your environment, and stored nowhere.
