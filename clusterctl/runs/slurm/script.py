"""What a job asks Slurm for, and the batch script that says so. Nothing here does I/O."""

import math
from dataclasses import dataclass

from clusterctl.errors import BadInput
from clusterctl.inventory.slurm import SlurmSettings
from clusterctl.node.run.slurm.programs import Partition
from clusterctl.runs.job.model import Job
from clusterctl.runs.planning.slot_requests import slots_wanted
from clusterctl.units import counted

# A job with no count takes all nodes. Nobody means that on a large cluster that others use.
_MOST_UNASKED_NODES = 16


@dataclass(frozen=True)
class Request:
    workers: int
    spares: int
    slots: int  # On each node. Where there is no GRES, only `gpus` gives any.
    accelerator: str
    options: list[str]
    allocation: str | None  # Slurm's id of one that the user has already.


def request_for(job: Job, settings: SlurmSettings, partition: Partition, allocation: str | None) -> Request:
    where = f"the allocation {allocation}" if allocation else f"the partition {partition['name']}"
    spares, asked = job.recovery.spares, job.nodes or (None if allocation else settings.get("nodes"))
    if isinstance(asked, str):
        raise BadInput("on Slurm, 'nodes' is a count", "To name nodes, use 'slurm: {options: [--nodelist=...]}'.")
    workers = asked or max(partition["usable"] - spares, 1)
    if not asked and not allocation and workers > _MOST_UNASKED_NODES:
        raise BadInput(
            f"the job would take all {workers} nodes of {where}", "Give 'nodes' in the job, or under 'slurm'."
        )
    if workers + spares > partition["nodes"]:
        raise BadInput(f"the job needs {counted(workers + spares, 'node')}, and {where} allows {partition['nodes']}")
    offered = settings.get("gpus", partition["slots"])
    slots = offered and (settings.get("gpus") or slots_wanted(job, offered))
    # Slurm cannot keep two jobs off one GPU that it does not know of, so the job takes whole nodes.
    is_exclusive = bool(slots) and not partition["has_gres"]
    if "accelerator" in settings and "gpus" not in settings and not partition["has_gres"]:
        raise BadInput("this Slurm does not count GPUs", "Say how many each node has, with 'gpus' under 'slurm'.")
    if slots > partition["slots"] and (allocation or not partition["slots"]) and not is_exclusive:
        raise BadInput(f"the job needs {slots} slots on each node, and {where} has {partition['slots']}")
    share = slots / (partition["slots"] or slots) if slots else (job.procs_per_node or 1) / partition["cpus"]
    kind = ":".join(filter(None, [partition["gres"], settings.get("gpu_type")]))
    given = {
        "nodes": workers + spares,
        "partition": partition["name"],
        "account": settings.get("account"),
        "qos": settings.get("qos"),
        "time": math.ceil(settings.get("time", 0) / 60),
        "gres": slots and not is_exclusive and f"{kind}:{slots}",
        # As large a share of the node's processors as of its slots, for the data loaders.
        "cpus-per-task": settings.get("cpus") or max(int(partition["cpus"] * min(share, 1)), 1),
        "mem": "memory" in settings and f"{settings['memory'] // 1024**2}M",
    }
    options = [f"--{name}={value}" for name, value in given.items() if value] + ["--exclusive"] * is_exclusive
    has_gpus = is_exclusive or (slots and partition["gres"] == "gpu")
    accelerator = settings.get("accelerator", "nvidia") if has_gpus else "cpu"
    can_lose_a_node = job.recovery.restarts and (spares or job.recovery.min_nodes)
    options += ["--ntasks-per-node=1", *["--no-kill"] * bool(can_lose_a_node), *settings.get("options", ())]
    return Request(workers, spares, slots, accelerator, options, allocation)


def script_for(run_id: str, request: Request) -> str:
    """It is started in the run's record, so no path stands in it. Nor does the job's command: that is in the record."""
    srun = (
        f"srun --job-name={run_id} --nodes={request.workers + request.spares} --ntasks-per-node=1 --whole \\\n"
        "  --mpi=none --export=ALL --no-kill --kill-on-bad-exit=0 --wait=0"
    )
    prelude = "unset SLURM_EXACT\n"  # It stands for --exact, which srun refuses beside --whole.
    slurm_tasks = " \\\n  python3 -I -S -Xutf8 node.pyz slurm_task ."
    if request.allocation:
        step = f"--jobid={request.allocation} --overlap --ntasks={request.workers + request.spares}"
        return f"#!/bin/sh\n{prelude}{srun} {step}{slurm_tasks}\n: >meeting/released\n"
    own = [f"--job-name={run_id}", "--output=meeting/slurm.out", "--export=ALL", "--no-requeue"]
    directives = "".join(f"#SBATCH {each}\n" for each in (*own, *request.options))
    return f"#!/bin/sh\n{directives}{prelude}exec {srun}{slurm_tasks}\n"
