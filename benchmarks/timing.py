"""How the benchmarks run and time a command."""

import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

REPEATS = 5


def run(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout


def median_seconds(work: Callable[[], object]) -> float:
    """After one run that is not counted."""
    times = []
    for _ in range(1 + REPEATS):
        began = time.monotonic()
        work()
        times.append(time.monotonic() - began)
    return statistics.median(times[1:])
