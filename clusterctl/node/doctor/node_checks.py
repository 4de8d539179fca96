"""All that one node can tell by itself, in one call."""

from __future__ import annotations

from clusterctl.node import network
from clusterctl.node.accelerators import find_accelerators, own_drivers
from clusterctl.node.deadlines import in_thread
from clusterctl.node.doctor import adapters, cleanup, devices, login, occupants, preflight_probes, storage
from clusterctl.node.doctor.probe_runner import MARGIN_SECONDS, Facts, Probe, answered, gather, unanswered
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.record import boot_hook
from clusterctl.node.statedir import has_state


def probe_node(request: preflight_probes.Request, trains: bool) -> Facts:
    seconds = request["seconds"]
    cleanup.exit_with_connection()
    probes: dict[str, Probe] = {
        **preflight_probes.quick_probes(request),
        "mounts": lambda: storage.mounts(seconds),
        "memlock": login.memlock,
        "boot_hook": _boot_hook,
        "runs": occupants.live_runs,
        "drains": _drains,
        "interfaces": adapters.interfaces,
        "hostname": adapters.hostname,
        "infiniband": adapters.infiniband,
    }
    of_devices: Facts = {}
    asking = in_thread(lambda: of_devices.update(probe_devices(seconds) if trains else {}))
    facts = gather(probes, seconds, MARGIN_SECONDS)
    asking.join()
    return {**facts, **of_devices, "whereabouts": answered(network.whereabouts())}


def probe_devices(seconds: float) -> Facts:
    seconds = devices.tool_seconds(seconds)

    def count() -> object:
        return {**find_accelerators(seconds=seconds), "on_the_bus": len(own_drivers("nvidia"))}

    facts = gather({"accelerators": count}, seconds, MARGIN_SECONDS)
    return {**facts, **_of_devices(facts, seconds)}


def _of_devices(facts: Facts, seconds: float) -> Facts:
    """Only once the maker's program has answered: each further call of a hung one would stay for good."""
    if listed := facts["accelerators"]["value"]:
        # Some probes call it twice.
        return gather(devices.probes_for(listed["kind"], seconds), 2 * seconds, MARGIN_SECONDS)
    probes = devices.probes_for(devices.installed_kind(), seconds)
    blocked = dict.fromkeys(probes, unanswered("the accelerators cannot be listed", "See the check 'accelerators'."))
    # The kernel's log needs no driver, and may say what is wrong with it.
    return {**blocked, **gather({name: probes[name] for name in probes if name == "xids"}, seconds)}


def _boot_hook() -> dict[str, str]:
    try:
        return {"kind": boot_hook.usable_kind()}
    except Refusal as refusal:
        return {"problem": refusal.problem, "fix": refusal.fix}


def _drains() -> object:
    if not has_state():
        return {}
    from clusterctl.node.run.record import drains  # A node that has had no run is spared its imports.

    return drains.read()
