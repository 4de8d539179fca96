"""The torchrun that `colossalai run` would start on each node, without its own SSH, which exports every variable."""

from __future__ import annotations

from clusterctl.node.run.planning.launchers import torchrun

LAUNCHER = torchrun.LAUNCHER._replace(modules=("torch", "colossalai"))
