"""Running Slurm's own programs. What is used of them is there since Slurm 20.11, and needs no accounting."""

from __future__ import annotations

import os
import re
import shutil
from collections import Counter
from typing import Mapping, TypedDict

from clusterctl.node.deadlines import run_within
from clusterctl.node.refusal import Refusal

_SECONDS = 60
# A command over SSH gets none of the profile scripts that put these on PATH.
_USUAL_PLACES = ("/opt/slurm/bin", "/usr/local/bin", "/cm/shared/apps/slurm/current/bin")
_GRES = re.compile(r"(?:^|,)(?:gres[:/])?(gpu|slot)(?::([^:,(]+))?[:=](\d+)")


class Partition(TypedDict):
    """Or an allocation. The figures are those of its most common kind of node."""

    name: str
    nodes: int  # The most that one job can have.
    usable: int
    gres: str | None  # What its slots are called.
    slots: int
    cpus: int
    has_gres: bool  # Whether any node of the cluster has slots. If none has, Slurm does not know where GPUs are.


class JobState(TypedDict):
    name: str
    state: str
    reason: str


def program(name: str) -> str:
    if not (found := shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *_USUAL_PLACES]))):
        fix = "Name a Slurm login node in the inventory. Its ~/.bashrc may have to put Slurm on PATH."
        raise Refusal(f"there is no {name}", fix)
    return found


def run(name: str, *arguments: str, cwd: str = "/", env: Mapping[str, str] | None = None) -> str:
    result = run_within([program(name), *arguments], _SECONDS, env, cwd)
    if result.status:
        lines = [re.sub(rf"^({name}: )?(error: )?", "", line) for line in result.err.strip().splitlines()]
        raise Refusal(f"{name}: {'; '.join(lines[-4:]) or result.status}")
    return result.out


def slots_in(gres: str, gpu_type: str | None) -> tuple[str | None, int]:
    found = [(name, int(count)) for name, kind, count in _GRES.findall(gres) if gpu_type in (None, kind)]
    name = min((name for name, _ in found), default=None)  # GPUs, where there are both.
    return name, sum(count for each, count in found if each == name)


def _has_gres() -> bool:
    return any(map(_GRES.search, run("sinfo", "--noheader", "--all", "--format=%G").split()))


def partition(wanted: str | None, gpu_type: str | None) -> Partition:
    wanted = wanted or os.environ.get("SBATCH_PARTITION", "").partition(",")[0]
    listing = run("sinfo", "--noheader", "--Node", "--format=%P|%N|%G|%c|%t|%s")
    rows = [line.split("|") for line in listing.splitlines() if line.count("|") == 5]
    own = [row for row in rows if (row[0].rstrip("*") == wanted if wanted else row[0].endswith("*"))]
    if not own:
        names = ", ".join(sorted({row[0].rstrip("*") for row in rows}))
        missing = f"partition {wanted}" if wanted else "default partition"
        raise Refusal(f"Slurm has no {missing}", f"Choose from: {names}.")
    name = own[0][0].rstrip("*")
    shapes = [(*slots_in(row[2], gpu_type), int(row[3].rstrip("+"))) for row in own]
    if gpu_type and not any(shape[1] for shape in shapes):
        raise Refusal(f"the partition {name} has no GPUs of the type {gpu_type}", f"It has {own[0][2]}.")
    gres, slots, cpus = Counter(each for each in shapes if each[1] or not gpu_type).most_common(1)[0][0]
    states = [row[4] for row, shape in zip(own, shapes) if shape[1] >= slots]
    most = own[0][5].rpartition("-")[2]
    limit = min(int(most), len(own)) if most.isdigit() else len(own)
    usable = sum(not re.search(r"down|drain|drng|fail|inval|maint|\*", state) for state in states)
    return {
        "name": name,
        "nodes": limit,
        "usable": min(usable, limit),
        "gres": gres,
        "slots": slots,
        "cpus": cpus,
        "has_gres": bool(gres) or _has_gres(),
    }


def allocation(job_id: str) -> Partition:
    fields = dict(re.findall(r"(?:^|\s)(\w+)=(\S*)", run("scontrol", "--oneliner", "show", "job", job_id)))
    if fields.get("JobState") != "RUNNING" or f"({os.getuid()})" not in fields.get("UserId", ""):
        raise Refusal(
            f"$SLURM_JOB_ID is {job_id}, which is no running job of this login", "Unset it to submit a new job."
        )
    nodes = int(fields["NumNodes"].partition("-")[0])
    gres, slots = slots_in(fields.get("TresPerNode", ""), None)
    if not gres:
        gres, in_all = slots_in(re.sub(r"gres/gpu:[^,]*", "", fields.get("AllocTRES") or fields.get("TRES", "")), None)
        slots = in_all // nodes
    cpus = int(fields["NumCPUs"]) // nodes
    return {
        "name": fields["Partition"],
        "nodes": nodes,
        "usable": nodes,
        "gres": gres,
        "slots": slots,
        "cpus": cpus,
        "has_gres": bool(gres) or _has_gres(),
    }


def own_jobs() -> dict[str, JobState]:
    """With those that ended in the last few minutes, which is as long as Slurm remembers them without accounting."""
    listing = run("squeue", "--noheader", "--all", f"--user={os.getuid()}", "--states=all", "--format=%i|%T|%r|%j")
    rows = (line.split("|", 3) for line in listing.splitlines() if line.count("|") >= 3)
    return {job_id: {"name": name, "state": state, "reason": reason} for job_id, state, reason, name in rows}


def node_addresses(node_list: str) -> list[str]:
    """In the order of SLURM_NODEID."""
    return re.findall(r"\bNodeAddr=(\S+)", run("scontrol", "--oneliner", "show", "node", node_list))
