"""The probes that take so little time that every launch can afford them."""

from __future__ import annotations

from typing import TypedDict

from clusterctl.node.doctor import devices, login, occupants, storage
from clusterctl.node.doctor.probe_runner import MARGIN_SECONDS, Facts, Probe, gather


class Request(TypedDict):
    seconds: float  # For each probe.
    folders: dict[str, str]  # Those that a run writes in, by role.
    extensions: list[str]  # Where the job has torch build its extensions.


def quick_probes(request: Request) -> dict[str, Probe]:
    return {
        "disks": lambda: storage.disks(request["folders"], request["seconds"]),
        "shm": storage.shared_memory,
        "logind": lambda: login.logind(request["seconds"]),
        "leftovers": occupants.leftovers,
        "locks": lambda: occupants.stale_locks(request["extensions"]),
    }


def probe_for_launch(request: Request, has_nvidia_gpus: bool) -> Facts:
    """The other makers' programs are too slow to start."""
    probes = quick_probes(request)
    if has_nvidia_gpus:
        probes["holders"] = devices.probes_for("nvidia", request["seconds"])["holders"]
    return gather(probes, request["seconds"], MARGIN_SECONDS)
