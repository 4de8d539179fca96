"""A node's use of its processors, memory, network and accelerators. What it cannot tell is left out."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Sequence

from clusterctl.node.run.metrics.device_gauges import Device

_WORD_BYTES = 4  # InfiniBand counts in these.


class HostGauge:
    """Rates are those since the reading before."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._read_at = time.monotonic()
        self._counts = self._count()

    def read(self) -> dict[str, float]:
        before, then = self._counts, self._read_at
        self._counts, self._read_at = self._count(), time.monotonic()
        # A counter goes back when its interface is made anew.
        grown = {name: max(count - before[name], 0) for name, count in self._counts.items() if name in before}
        values = {}
        if ticks := grown.get("busy", 0) + grown.get("idle", 0):
            values["cpu"] = round(100 * grown["busy"] / ticks, 1)
        with contextlib.suppress(OSError, KeyError, ValueError, IndexError, ZeroDivisionError):
            sizes = {line.split()[0]: int(line.split()[1]) for line in self._lines("proc/meminfo")[:5]}
            values["memory"] = round(100 - 100 * sizes["MemAvailable:"] / sizes["MemTotal:"], 1)
        for direction in ("net_in", "net_out"):
            if amounts := [amount for name, amount in grown.items() if name.startswith(direction)]:
                values[direction] = round(sum(amounts) / max(self._read_at - then, 0.001))
        return values

    def _lines(self, path: str) -> list[str]:
        return (self._root / path).read_text(errors="replace").splitlines()

    def _count(self) -> dict[str, int]:
        counts = {}
        with contextlib.suppress(OSError, ValueError, IndexError):
            ticks = list(map(int, self._lines("proc/stat")[0].split()[1:9]))
            counts["idle"] = ticks[3] + ticks[4]
            counts["busy"] = sum(ticks) - counts["idle"]
        with contextlib.suppress(OSError, ValueError, IndexError):
            for name, fields in self._interfaces().items():
                counts[f"net_in {name}"], counts[f"net_out {name}"] = int(fields[0]), int(fields[8])
        for port in self._root.glob("sys/class/infiniband/*/ports/*/counters"):
            for direction, file in (("net_in", "port_rcv_data"), ("net_out", "port_xmit_data")):
                with contextlib.suppress(OSError, ValueError):
                    counts[f"{direction} {port}"] = int((port / file).read_text()) * _WORD_BYTES
        return counts

    def _interfaces(self) -> dict[str, list[str]]:
        """Real cards, where there are any: a bond or a bridge would count their bytes again, as would IP over IB."""
        lines = (line.rpartition(":") for line in self._lines("proc/net/dev")[2:])
        found = {name.strip(): fields.split() for name, _, fields in lines if name.strip() != "lo"}
        cards = [name for name in found if os.path.exists(self._root / "sys/class/net" / name / "device")]
        return {name: found[name] for name in cards or found if not name.startswith("ib")}


def of_devices(devices: Sequence[Device]) -> dict[str, float]:
    """Their mean use; and the fullest and the hottest, since it is one device that fails."""
    uses = [use for each in devices if (use := each["use"]) is not None]
    fills = [100 * (each["memory_used"] or 0) / total for each in devices if (total := each["memory_total"])]
    temperatures = [degrees for each in devices if (degrees := each["temperature"]) is not None]
    values = {
        "accelerator": sum(uses) / len(uses) if uses else None,
        "accelerator_memory": max(fills, default=None),
        "temperature": max(temperatures, default=None),
    }
    return {name: round(value, 1) for name, value in values.items() if value is not None}
