"""What each maker's own program or driver says of the health of a node's accelerators."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
from typing import Callable, Collection, Iterable, NamedTuple, Optional, TypedDict

from clusterctl.node.accelerators import MAKERS, tool_of
from clusterctl.node.deadlines import ProgramResult, last_line, run_within
from clusterctl.node.refusal import Refusal
from clusterctl.node.system_files import read

_NVIDIA_FAILURE = re.compile(
    r"^(?:Unable to determine the device handle|Failed to initialize NVML|NVIDIA-SMI has failed).*", re.MULTILINE
)
_NPU_CARD = re.compile(r"^\| *(\d+) +\S+ *\| *([A-Za-z]+) *\|", re.MULTILINE)


class VendorTool(NamedTuple):
    """Runs a maker's program, and gives what it printed."""

    kind: str
    seconds: float

    @property
    def name(self) -> str:
        return os.path.basename(self._program)

    @property
    def _program(self) -> str:
        installed = tool_of(self.kind)
        return installed[1] if installed else MAKERS[self.kind].tools[0].name

    def run(self, *arguments: str) -> ProgramResult:
        return run_within([self._program, *arguments], self.seconds)

    def __call__(self, *arguments: str) -> str:
        result = self.run(*arguments)
        if result.status:
            raise Refusal(f"{self.name} failed: {last_line(result.out + result.err) or result.status}")
        return result.out


_Probe = Callable[[VendorTool, Collection[str]], Iterable[Optional[str]]]


class Memory(TypedDict):
    """Of one device. `uncorrected` counts since the driver was loaded, and is None without ECC."""

    uncorrected: int | None
    remap_pending: bool
    remap_failed: bool


def nvidia_rows(ask: VendorTool, query: str, *fields: str) -> list[list[str]]:
    table = ask(f"--query-{query}={','.join(fields)}", "--format=csv,noheader,nounits")
    rows = ([cell.strip() for cell in line.split(",")] for line in table.splitlines())
    return [row for row in rows if len(row) == len(fields)]


def nvidia_fields(ask: VendorTool, *fields: str) -> dict[str, list[str]]:
    """By GPU."""
    if not (rows := nvidia_rows(ask, "gpu", "index", *fields)):
        raise Refusal(f"nvidia-smi does not tell {fields[0]}")
    return {index: values for index, *values in rows}


def nvidia_memory(ask: VendorTool) -> dict[str, Memory]:
    gpus = nvidia_fields(ask, "uuid", "ecc.errors.uncorrected.volatile.total")
    try:
        rows = nvidia_rows(ask, "remapped-rows", "gpu_uuid", "remapped_rows.pending", "remapped_rows.failure")
    except Refusal:
        rows = []  # GPUs before Ampere remap no rows.
    remaps = {uuid: [flag.lower() in ("1", "yes") for flag in flags] for uuid, *flags in rows}
    found: dict[str, Memory] = {}
    for index, (uuid, errors) in gpus.items():
        pending, failed = remaps.get(uuid, (False, False))
        uncorrected = int(errors) if errors.isdigit() else None
        found[index] = {"uncorrected": uncorrected, "remap_pending": pending, "remap_failed": failed}
    return found


def nvidia_fabric_states(ask: VendorTool) -> dict[str, list[str]]:
    """The state and the status, of the GPUs that report one."""
    try:
        states = nvidia_fields(ask, "fabric.state", "fabric.status")
    except Refusal:
        return {}  # Drivers before 525 know no such fields.
    # Some drivers put a label into these cells: `0, state  Completed, status Success`.
    bare = {index: [re.sub(r"^(?:state|status) +", "", cell) for cell in cells] for index, cells in states.items()}
    return {index: each for index, each in bare.items() if each[0] in ("Not Started", "In Progress", "Completed")}


def unready_in(fabric_states: dict[str, list[str]]) -> list[str]:
    return [gpu for gpu, each in fabric_states.items() if list(each) != ["Completed", "Success"]]


def amd_memory(_: VendorTool) -> dict[str, Memory]:
    """From the driver's own counters, by card."""
    counts = {
        path.split("/")[4]: re.search(r"ue: *(\d+)", read(path))
        for path in sorted(glob.glob("/sys/class/drm/card*/device/ras/umc_err_count"))
    }
    return {
        card: {"uncorrected": int(count[1]) if count else None, "remap_pending": False, "remap_failed": False}
        for card, count in counts.items()
    }


def memory_fault(device: str, memory: Memory) -> str | None:
    if memory["remap_failed"]:
        return f"device {device} could not retire its bad memory"
    if memory["uncorrected"] or memory["remap_pending"]:
        return f"device {device} has had memory errors that could not be corrected"
    return None


def _nvidia_memory_faults(ask: VendorTool, leased: Collection[str]) -> Iterable[str | None]:
    """A GPU counts an error that it has contained, too. It is then fit for use, unless the driver wants it reset."""
    memories = {gpu: each for gpu, each in nvidia_memory(ask).items() if not leased or gpu in leased}
    faults = {gpu: fault for gpu, each in memories.items() if (fault := memory_fault(gpu, each))}
    fit = _needing_no_reset(ask) if faults else []
    return [fault for gpu, fault in faults.items() if gpu not in fit or memories[gpu]["remap_failed"]]


def _needing_no_reset(ask: VendorTool) -> list[str]:
    # Newer drivers have the first field in place of the second.
    for field, fine in (("gpu_recovery_action", "None"), ("reset_status.reset_required", "No")):
        with contextlib.suppress(Refusal):
            return [gpu for gpu, (answer,) in nvidia_fields(ask, field).items() if answer == fine]
    return []


def ascend_health(ask: VendorTool) -> list[tuple[str, str]]:
    """A card's number and its state as npu-smi names it, once for each of its chips."""
    if not (chips := _NPU_CARD.findall(ask("info"))):
        raise Refusal("npu-smi tells no card's health")
    return chips


def fault_probes(seconds: float, leased: Collection[str] = ()) -> list[Callable[[], list[str]]]:
    """Each lists what is wrong with the devices now. A program that is slow, or is killed, has shown nothing."""

    def found(probe: _Probe, ask: VendorTool) -> list[str]:
        try:
            return [f"{ask.name}: {fault}" for fault in probe(ask, leased) if fault]
        except (Refusal, OSError):
            return []

    installed = [VendorTool(kind, seconds) for kind in MAKERS if tool_of(kind)]
    return [functools.partial(found, probe, ask) for ask in installed for probe in _FAULTS[ask.kind]]


_FAULTS: dict[str, list[_Probe]] = {
    "nvidia": [
        # By its output and not by its status, which a supervisor may have collected with those of its other children.
        lambda ask, _: _NVIDIA_FAILURE.findall(ask.run("-L").out),
        _nvidia_memory_faults,
        lambda ask, _: [f"the fabric is not ready for GPU {gpu}" for gpu in unready_in(nvidia_fabric_states(ask))],
    ],
    "amd": [lambda ask, _: [memory_fault(*each) for each in amd_memory(ask).items()]],
    "ascend": [
        lambda ask, _: [f"card {card}: {state}" for card, state in ascend_health(ask) if state not in ("OK", "Warning")]
    ],
}
