"""How busy, full and hot a node's accelerators are, as each maker's own program tells."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import signal
import subprocess
from typing import Callable, TypedDict

from clusterctl.node.accelerators import MAKERS, amd_smi_gpus, tool_of

ANSWER_SECONDS = 8.0
_MIB = 1024 * 1024


class Device(TypedDict):
    """A number that the device does not give is null."""

    use: float | None
    memory_used: float | None
    memory_total: float | None
    temperature: float | None


class Devices(TypedDict):
    devices: list[Device]
    problem: str | None


def _number(text: object, unit: float = 1) -> float | None:
    try:
        return number * unit if math.isfinite(number := float(str(text))) else None
    except ValueError:
        return None


def _device(use: object, used: object, total: object, temperature: object, unit: float) -> Device:
    figures = _number(use), _number(used, unit), _number(total, unit), _number(temperature)
    return {"use": figures[0], "memory_used": figures[1], "memory_total": figures[2], "temperature": figures[3]}


def from_nvidia_smi(text: str) -> list[Device]:
    rows = [line.split(",") for line in text.splitlines()]
    return [_device(row[1], row[2], row[3], row[4], _MIB) for row in rows if len(row) == 5 and row[0].isdigit()]


def from_rocm_smi(text: str) -> list[Device]:
    try:
        cards = json.JSONDecoder().raw_decode(text[text.index("{") :])[0]
    except ValueError:
        return []
    return [
        _device(
            card.get("GPU use (%)"),
            card.get("VRAM Total Used Memory (B)"),
            card.get("VRAM Total Memory (B)"),
            _number(card.get("Temperature (Sensor junction) (C)")) or card.get("Temperature (Sensor edge) (C)"),
            1,
        )
        for name, card in cards.items()
        if name.startswith("card") and isinstance(card, dict)
    ]


def from_amd_smi(text: str) -> list[Device]:
    def at(section: object, *keys: str) -> object:
        """A number, and a whole section too, is the text N/A where there is none."""
        for key in (*keys, "value"):
            section = section.get(key) if isinstance(section, dict) else section
        return section

    return [
        _device(
            at(gpu, "usage", "gfx_activity"),
            at(gpu, "mem_usage", "used_vram"),
            at(gpu, "mem_usage", "total_vram"),
            _number(at(gpu, "temperature", "hotspot")) or at(gpu, "temperature", "edge"),
            _MIB,
        )
        for gpu in amd_smi_gpus(text)
    ]


# A chip has two lines. The first has its power and temperature; the second its use, and last its own memory.
_ASCEND_CHIP = re.compile(
    r"^\|[^|\n]*\|[^|\n]*\| *\S+ +(\S+)[^|\n]*\| *\n"
    r"\|[^|\n]*\| *[0-9A-Fa-f]{4}:[^|\n]*\| *(\S+) [^|\n]*?(\d+) */ *(\d+) *\|",
    re.MULTILINE,
)


def from_npu_smi(text: str) -> list[Device]:
    return [
        _device(use, used, total, temperature, _MIB) for temperature, use, used, total in _ASCEND_CHIP.findall(text)
    ]


_NVIDIA_FIELDS = "index,utilization.gpu,memory.used,memory.total,temperature.gpu"
_QUERIES: dict[str, tuple[list[str], Callable[[str], list[Device]]]] = {
    "nvidia-smi": ([f"--query-gpu={_NVIDIA_FIELDS}", "--format=csv,noheader,nounits"], from_nvidia_smi),
    "amd-smi": (["metric", "--usage", "--mem-usage", "--temperature", "--json"], from_amd_smi),
    "rocm-smi": (["--showuse", "--showmeminfo", "vram", "--showtemp", "--json"], from_rocm_smi),
    "npu-smi": (["info"], from_npu_smi),
}


class DeviceGauge:
    """One that hangs is killed, and none follows until it is gone: a stuck driver would gather thousands."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def read(self) -> Devices:
        problem = None
        for tool, program in filter(None, map(tool_of, MAKERS)):
            name, (arguments, parse) = tool.name, _QUERIES[tool.name]
            output = self._run([program, *arguments])
            if output is None:
                return {"devices": [], "problem": f"{name} does not answer"}
            if devices := parse(output):
                return {"devices": devices, "problem": None}
            if not re.search(tool.none, output):
                problem = f"{name}: " + (output.strip().partition("\n")[0][:200] or "no output")
        return {"devices": [], "problem": problem}

    def _run(self, argv: list[str]) -> str | None:
        if self._process and self._process.poll() is None:
            return None
        try:
            self._process = process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
            )
        except OSError as error:
            return str(error.strerror)
        try:
            # Not its status, which a supervisor may have collected with those of its other children.
            return process.communicate(timeout=ANSWER_SECONDS)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            self.abandon()
            assert process.stdout
            process.stdout.close()
            return None

    def abandon(self) -> None:
        if (process := self._process) and process.poll() is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
