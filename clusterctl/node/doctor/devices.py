"""The health of a node's accelerators, through each maker's own program."""

from __future__ import annotations

import functools
import json
import os
import re
import time
from typing import Callable, Iterable, TypedDict

from clusterctl.node import device_health
from clusterctl.node.accelerators import MAKERS, amd_smi_gpus, drivers_on_the_bus, imex_channel, tool_of
from clusterctl.node.device_health import VendorTool, nvidia_fields, nvidia_rows
from clusterctl.node.doctor import occupants
from clusterctl.node.doctor.probe_runner import Probe
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.diagnosis import kernel_log
from clusterctl.node.system_files import read

PERSISTENCED_SOCKET = "/var/run/nvidia-persistenced/socket"
_WAKING_TIMEOUTS = 12
_NVSWITCH_CLASS = "0x0680"
_KEPT_XIDS = 100
_XID = re.compile(r"(?:NVRM|nvidia-nvswitch\d+): S?Xid")
_NPU_PROCESS = re.compile(r"^\| *(\d+) +\d+ *\| *(\d+) *\|", re.MULTILINE)


class Fabric(TypedDict):
    """`states` are those of the GPUs that tell one. `manager_runs` is None if the host's processes are hidden."""

    states: dict[str, list[str]]
    manager_runs: bool | None


class Imex(TypedDict):
    """`domain` is the same on nodes that NVLink joins. `service_runs` is None if the host's processes are hidden."""

    domain: str
    has_channel: bool
    service_runs: bool | None


class Holder(TypedDict):
    pid: int
    name: str
    device: str
    run: str | None


def tool_seconds(seconds: float) -> float:
    """How long the maker's program may take. Unless a daemon keeps the GPUs awake, nvidia-smi has to wake them."""
    may_sleep = installed_kind() == "nvidia" and not os.path.exists(PERSISTENCED_SOCKET)
    return seconds * _WAKING_TIMEOUTS if may_sleep else seconds


def probes_for(kind: str, seconds: float) -> dict[str, Probe]:
    """Each asks for its own fields, so that one which an old driver does not know costs only one check."""
    ask = VendorTool(kind, seconds)
    return {name: functools.partial(probe, ask) for name, probe in _PROBES.get(kind, {}).items()}


def installed_kind() -> str:
    """Whose program is here, whether it works or not."""
    return next((kind for kind in MAKERS if tool_of(kind)), "cpu")


def _nvidia_driver(ask: VendorTool) -> str:
    return next(iter(nvidia_fields(ask, "driver_version").values()))[0]


def _nvidia_throttling(ask: VendorTool) -> dict[str, int] | None:
    """NVML's bit mask of reasons. Newer drivers call it clocks_event_reasons, and still take this name."""
    masks = nvidia_fields(ask, "clocks_throttle_reasons.active")
    return {index: int(mask, 16) for index, (mask,) in masks.items() if mask.startswith("0x")} or None


def _nvidia_fabric(ask: VendorTool) -> Fabric | None:
    states = device_health.nvidia_fabric_states(ask)
    if not states and not drivers_on_the_bus(MAKERS["nvidia"].vendor, (_NVSWITCH_CLASS,)):
        return None
    return {"states": states, "manager_runs": _runs_on_the_host("nv-fabricmanager")}


def _runs_on_the_host(program: str) -> bool | None:
    sees_all = kernel_log.has_our_pids() and read("/proc/1/comm")
    return occupants.is_running(program) or (False if sees_all else None)


def _nvidia_persistence(ask: VendorTool) -> bool:
    return ["Disabled"] not in nvidia_fields(ask, "persistence_mode").values()


def _nvidia_imex(ask: VendorTool) -> Imex | None:
    """As in NCCL, a cluster's UUID of zeros means that NVLink ends within the node."""
    answer = ask.run("--query-gpu=fabric.clusterUuid,fabric.cliqueId", "--format=csv,noheader")
    # Driver 535 knows no such fields, and says so.
    if not (found := re.search(r"([0-9a-f-]{32,}), *(\d+)", answer.out, re.IGNORECASE)) or not found[1].strip("0-"):
        return None
    return {"domain": found[0], "has_channel": bool(imex_channel()), "service_runs": _runs_on_the_host("nvidia-imex")}


def _xids(_: VendorTool) -> list[tuple[float, str]]:
    """The newest, each with its age."""
    if (entries := kernel_log.read()) is None:
        raise Refusal("this login may not read the kernel's log", "Add it to the group adm or systemd-journal.")
    newest = {each.text.partition("pid=")[0]: each for each in entries if _XID.search(each.text)}
    now = time.monotonic()
    return [(max(now - each.stamp, 0), each.text[:300]) for each in sorted(newest.values())[-_KEPT_XIDS:]]


def _holders(pairs: Iterable[tuple[str, str]]) -> list[Holder]:
    held = [(device, int(pid)) for device, pid in pairs if pid.isdigit()]
    runs = occupants.runs_by_process() if held else {}
    return [{"pid": pid, "name": read(f"/proc/{pid}/comm"), "device": at, "run": runs.get(pid)} for at, pid in held]


def _nvidia_holders(ask: VendorTool) -> list[Holder]:
    if not (rows := nvidia_rows(ask, "compute-apps", "gpu_uuid", "pid")):
        return []
    indexes = {uuid: index for index, (uuid,) in nvidia_fields(ask, "uuid").items()}
    return _holders((indexes.get(uuid, uuid), pid) for uuid, pid in rows)


def _version_in(text: str) -> str:
    if not (found := re.search(r"version: *(\S+)", text, re.IGNORECASE)):
        raise Refusal("the maker's program tells no version")
    return found[1]


def _amd_driver(ask: VendorTool) -> str:
    return _version_in(ask("static", "--driver") if ask.name == "amd-smi" else ask("--showdriverversion"))


def _amd_holders(ask: VendorTool) -> list[Holder]:
    if ask.name == "amd-smi":
        # How deep a process lies in a GPU's object differs between releases.
        gpus = {str(gpu["gpu"]): json.dumps(gpu) for gpu in amd_smi_gpus(ask("process", "--json"))}
        return _holders((gpu, pid) for gpu, reported in gpus.items() for pid in re.findall(r'"pid": (\d+)', reported))
    listed = re.findall(r"PID (\d+) is using \d+ DRM device\(s\):\n([\d ]+)", ask("--showpidgpus"))
    return _holders((device, pid) for pid, devices in listed for device in devices.split())


def _ascend_driver(ask: VendorTool) -> str:
    return _version_in(ask("info"))


def _ascend_holders(ask: VendorTool) -> list[Holder]:
    return _holders(_NPU_PROCESS.findall(ask("info")))


_PROBES: dict[str, dict[str, Callable[[VendorTool], object]]] = {
    "nvidia": {
        "driver": _nvidia_driver,
        "memory": device_health.nvidia_memory,
        "throttling": _nvidia_throttling,
        "persistence": _nvidia_persistence,
        "fabric": _nvidia_fabric,
        "imex": _nvidia_imex,
        "xids": _xids,
        "holders": _nvidia_holders,
    },
    "amd": {"driver": _amd_driver, "memory": device_health.amd_memory, "holders": _amd_holders},
    "ascend": {"driver": _ascend_driver, "health": device_health.ascend_health, "holders": _ascend_holders},
}
