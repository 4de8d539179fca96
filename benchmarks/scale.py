"""How play, launch, logs and stop grow from 25 nodes to 250, and the controller's memory. Needs 12 GB of RAM."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from playbook import PLAYBOOK, converge
from testbed import Testbed, testbed
from timing import report

FEW, MANY = 25, 250


class Cost(NamedTuple):
    seconds: float
    # The controller's own. The rest of the time is the nodes', which here share its cores.
    cpu_seconds: float
    peak_mb: float


def cost(bed: Testbed, *arguments: str | Path) -> Cost:
    began = time.monotonic()
    with (bed.folder / "said").open("w+") as output:
        process = subprocess.Popen(bed.argv(*arguments), stdout=subprocess.DEVNULL, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed: {(bed.folder / 'said').read_text()[-2000:]}")
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def costs(nodes: int) -> dict[str, Cost]:
    with testbed(nodes) as bed:
        converge(bed)
        job = bed.job(command=["sh", "-c", "seq 100; exec sleep 3600"])
        commands = {"play": [PLAYBOOK], "launch": [job], "logs": [], "stop": []}
        return {command: cost(bed, command, *arguments) for command, arguments in commands.items()}


if __name__ == "__main__":
    few, many = costs(FEW), costs(MANY)
    for command, large in many.items():
        small = few[command]
        growth = large.seconds / small.seconds
        measured = (
            f"{small.seconds:.1f} s to {large.seconds:.1f} s: {growth:.1f} times. "
            f"The controller: {small.cpu_seconds:.1f} s to {large.cpu_seconds:.1f} s of CPU, {large.peak_mb:.0f} MB"
        )
        is_met = growth <= MANY / FEW and large.peak_mb < 400
        report(f"`{command}`, {FEW} to {MANY} nodes", measured, f"{MANY // FEW} times, 400 MB", is_met)
