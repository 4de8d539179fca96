"""One process a node, for a script that calls a launcher itself."""

from __future__ import annotations

from clusterctl.node.run.model.plan import MASTER_PORT, Argument, ProcessSpec
from clusterctl.node.run.planning.launchers.launch_context import LaunchContext, Launcher


def _starts(context: LaunchContext) -> list[ProcessSpec]:
    # torchrun takes each of these, with PET_ before it, as the default of its option.
    layout: dict[str, Argument] = {
        "NNODES": str(len(context.workers)),
        "NODE_RANK": str(context.node_rank),
        "NPROC_PER_NODE": str(len(context.ranks)),
        "MASTER_ADDR": context.master_address,
        "MASTER_PORT": MASTER_PORT,
    }
    env = {
        **layout,
        **{f"PET_{name}": value for name, value in layout.items()},
        **context.inner_torchrun_env,
        "PET_MASTER_ADDR": context.master_for_torchrun,
        # As in a PyTorchJob, these two count nodes.
        "RANK": layout["NODE_RANK"],
        "WORLD_SIZE": layout["NNODES"],
        "FORCE_TORCHRUN": "1",  # Without it, LLaMA-Factory trains alone on a node with one device.
        **(_as_under_srun(context) if context.slurm_variables else {}),
    }
    return [{"rank": None, "argv": list(context.command), "env": env}]


def _as_under_srun(context: LaunchContext) -> dict[str, Argument]:
    """With one task a node. Scripts make their port from the job's id, so that is a number which no other run has."""
    count, place = str(len(context.workers)), str(context.node_rank)
    nodes = ",".join(worker.address for worker in context.workers)
    return {
        **dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), MASTER_PORT),
        **dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS", "SLURM_NPROCS"), count),
        **dict.fromkeys(("SLURM_NODEID", "SLURM_PROCID"), place),
        **dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), nodes),
        "SLURM_LOCALID": "0",
        "SLURM_GPUS_ON_NODE": str(len(context.ranks)),
    }


LAUNCHER = Launcher(
    _starts, is_opaque=True, tools=lambda context: {"scontrol": "scontrol"} if context.slurm_variables else {}
)
