"""Where a run's NVIDIA GPUs are on the PCI bus, which is how the kernel's log names them."""

from __future__ import annotations

import re
from typing import Collection, Tuple

from clusterctl.node.deadlines import TimedOut, run_within

PciAddress = Tuple[int, ...]  # Domain, bus and device.

_QUERY = ("nvidia-smi", "--query-gpu=index,pci.bus_id", "--format=csv,noheader,nounits")
_ROW = re.compile(r"^(\d+), ([0-9a-f]+):([0-9a-f]+):([0-9a-f]+)\.", re.IGNORECASE | re.MULTILINE)
_SECONDS = 60


def addresses(leased: Collection[str]) -> list[PciAddress] | None:
    """With no lease, of all that can be seen: Slurm and containers hide the others. None if one is not found."""
    try:
        rows = _ROW.findall(run_within(_QUERY, _SECONDS).out)
    except (OSError, TimedOut):
        return None
    listed = {index: tuple(int(part, 16) for part in address) for index, *address in rows}
    return [listed[index] for index in leased or listed] if listed and listed.keys() >= set(leased) else None
