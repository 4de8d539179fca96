"""Finding a node's accelerators, through each maker's own program."""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
from typing import Any, Mapping, NamedTuple, TypedDict

from clusterctl.node.deadlines import TimedOut, run_within
from clusterctl.node.refusal import Refusal
from clusterctl.node.system_files import container_kind, link_name, names_in, read

PCI_DEVICES = "/sys/bus/pci/devices"
DEVICE_FILES = "/dev"
MIG_MODE = "MIG mode"
_TIMEOUT = 60  # Without persistence mode, nvidia-smi can take 30 s to wake eight GPUs.
_FIX = "Mend the driver, or set 'slots' for this node in the inventory."


class Tool(NamedTuple):
    name: str
    listing: list[str]  # The arguments that make it list the devices.
    device: str  # Matches a line of the listing, with the device's number as its group.
    none: str  # Matches what a failed listing says when there is simply no device.


class _Maker(NamedTuple):
    tools: list[Tool]  # The first that is installed is used.
    off_path: str  # Where they are when only an interactive shell has them on PATH.
    variables: tuple[str, ...]  # Those that hide devices from a process. The first is the one that we set.
    vendor: str  # On the PCI bus, with the starts of the classes that its accelerators have there.
    classes: tuple[str, ...]
    files: str  # Matches the device files that a container has only if it was given accelerators.


MAKERS = {
    "nvidia": _Maker(
        [Tool("nvidia-smi", ["-L"], r"^GPU (\d+)", "No devices")],
        "",
        ("CUDA_VISIBLE_DEVICES",),
        "0x10de",
        ("0x0300", "0x0302"),
        "nvidia[0-9]*",
    ),
    "amd": _Maker(
        [
            Tool("amd-smi", ["list"], r"^GPU: (\d+)", "not found in modules|Unable to detect any GPU"),
            Tool("rocm-smi", ["--showid"], r"^GPU\[(\d+)\]", "amdgpu not found"),
        ],
        "/opt/rocm/bin",
        ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
        "0x1002",
        ("0x0380", "0x1200"),
        "kfd",
    ),
    # The columns are card, chip and logical id. A card's management chip has no logical id.
    "ascend": _Maker(
        [Tool("npu-smi", ["info", "-m"], r"^\s*\d+\s+\d+\s+(\d+)\s", "no device")],
        "/usr/local/sbin",
        ("ASCEND_RT_VISIBLE_DEVICES",),
        "0x19e5",
        ("0x1200",),
        "davinci[0-9]*",
    ),
}
# Those of a Kunpeng processor have the vendor and the class of an Ascend NPU.
_COMPRESSION_ENGINES = (("0x19e5", "0xa250"), ("0x19e5", "0xa251"))
DEVICE_VARIABLES = tuple(dict.fromkeys(name for maker in MAKERS.values() for name in maker.variables))


class Accelerators(TypedDict):
    """`kind` is a maker, or cpu."""

    kind: str
    ids: list[str]


def find_accelerators(despite_faults: bool = False, seconds: float = _TIMEOUT) -> Accelerators:
    """A broken driver is an error: taking it for none would quietly train on the CPU."""
    try:
        for kind in MAKERS:
            if ids := _listed(kind, seconds):
                return {"kind": kind, "ids": ids}
        for kind in MAKERS:
            _require_none_on_the_bus(kind)
    except Refusal:
        if despite_faults:
            return {"kind": kind, "ids": []}
        raise
    return {"kind": "cpu", "ids": []}


def count_accelerators() -> int:
    return len(find_accelerators()["ids"])


def tool_of(kind: str) -> tuple[Tool, str] | None:
    """With its path."""
    maker = MAKERS[kind]
    folders = os.pathsep.join(filter(None, (os.environ.get("PATH", os.defpath), maker.off_path)))
    return next(((tool, path) for tool in maker.tools if (path := shutil.which(tool.name, path=folders))), None)


def _listed(kind: str, seconds: float) -> list[str]:
    if not (installed := tool_of(kind)):
        return []
    tool, program = installed
    try:
        listing = run_within([program, *tool.listing], seconds)
    except TimedOut as late:
        raise Refusal(late.problem, _FIX) from None
    output = (listing.out + listing.err).strip()
    if listing.status != 0 and not re.search(tool.none, output):
        complaints = [line for line in output.splitlines() if not re.match(tool.device, line)]
        raise Refusal(f"{tool.name} failed: {complaints[0] if complaints else listing.status}", _FIX)
    ids = sorted(set(re.findall(tool.device, listing.out, re.MULTILINE)), key=int)
    # CUDA's numbers then stand for instances, which NCCL cannot join. A lone instance of a lone GPU is device 0.
    if (instances := len(re.findall(r"^ +MIG ", listing.out, re.MULTILINE))) and instances * len(ids) > 1:
        raise Refusal(
            f"it has GPUs in {MIG_MODE}, whose instances clusterctl cannot lease",
            "Turn it off: sudo nvidia-smi -mig 0. Or set 'slots' for this node in the inventory, "
            "and name an instance in the job's CUDA_VISIBLE_DEVICES.",
        )
    return ids


def drivers_on_the_bus(vendor: str, classes: tuple[str, ...]) -> list[str]:
    """For each such device, the driver that has it, or ''. Those set aside for virtual machines are left out."""
    slots = (f"{PCI_DEVICES}/{name}" for name in names_in(PCI_DEVICES))
    own = (slot for slot in slots if read(f"{slot}/vendor") == vendor and read(f"{slot}/class").startswith(classes))
    own = (slot for slot in own if (vendor, read(f"{slot}/device")) not in _COMPRESSION_ENGINES)
    return [driver for slot in own if (driver := link_name(f"{slot}/driver")) != "vfio-pci"]


def own_drivers(kind: str) -> list[str]:
    """The same, of this node's accelerators. A container sees its host's bus, with the other tenants' devices."""
    maker = MAKERS[kind]
    drivers = drivers_on_the_bus(maker.vendor, maker.classes)
    if drivers and container_kind():
        return list(filter(None, drivers))[: len(glob.glob(f"{DEVICE_FILES}/{maker.files}"))]
    return drivers


def imex_channel() -> str | None:
    """The device file by which NVLink shares memory between nodes. CUDA takes the lowest that it may open."""
    channels = glob.glob(f"{DEVICE_FILES}/nvidia-caps-imex-channels/channel*")
    own = (path for path in channels if os.access(path, os.R_OK))
    return min(own, key=lambda path: (len(path), path), default=None)


def _require_none_on_the_bus(kind: str) -> None:
    drivers = own_drivers(kind)
    if drivers and (installed := tool_of(kind)):
        raise Refusal(f"{installed[0].name} lists no device, and the PCI bus has {len(drivers)}", _FIX)
    # Without the program, one that has a driver is a desktop's.
    if bare := drivers.count(""):
        fix = "Install the driver (for NVIDIA: clusterctl bootstrap), or set 'slots' for this node in the inventory."
        raise Refusal(f"{kind} devices on the PCI bus have no driver: {bare}", fix)


def hides_all(kind: str, env: Mapping[str, object]) -> bool:
    return any(env.get(name) in ("", "-1") for name in MAKERS[kind].variables)


def ids_in(value: str) -> set[str]:
    """Of a variable that hides devices."""
    return set(value.replace(" ", "").split(",")) - {"", "-1"}


def amd_smi_gpus(text: str) -> list[dict[str, Any]]:
    """From its JSON, which is a list of them, and from ROCm 7 on an object that has the list under `gpu_data`."""
    try:
        parsed = json.JSONDecoder().raw_decode(re.sub(r"^[^\[{]*", "", text))[0]
    except ValueError:
        return []
    gpus = parsed.get("gpu_data", [parsed]) if isinstance(parsed, dict) else parsed
    return [gpu for gpu in gpus if isinstance(gpu, dict) and "gpu" in gpu]
