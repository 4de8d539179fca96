"""A launcher says which processes to start on one node. Each is a module with a `LAUNCHER`."""

from clusterctl.node.run.planning.launchers import accelerate, deepspeed, direct, llamafactory, mpirun, node, torchrun

LAUNCHERS = {
    "torchrun": torchrun.LAUNCHER,
    "direct": direct.LAUNCHER,
    "deepspeed": deepspeed.LAUNCHER,
    "mpirun": mpirun.LAUNCHER,
    "accelerate": accelerate.LAUNCHER,
    # The torchrun that `colossalai run` would start on each node, without its own SSH, which exports every variable.
    "colossalai": torchrun.LAUNCHER._replace(modules=("torch", "colossalai")),
    "llamafactory": llamafactory.LAUNCHER,
    "node": node.LAUNCHER,
}
