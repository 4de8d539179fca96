"""A launcher says which processes to start on one node. Each is a module with a `LAUNCHER`."""

from __future__ import annotations

from clusterctl.node.run.planning.launchers import (
    accelerate,
    colossalai,
    deepspeed,
    direct,
    llamafactory,
    mpirun,
    node,
    torchrun,
)

LAUNCHERS = {
    module.__name__.rpartition(".")[2]: module.LAUNCHER
    for module in (torchrun, direct, deepspeed, mpirun, accelerate, colossalai, llamafactory, node)
}
