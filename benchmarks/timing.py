"""How the benchmarks run and time a command, and print a result."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

REPEATS = 5
CLUSTERCTL = (sys.executable, "-m", "clusterctl")


def run(*argv: str | Path) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"failed: {' '.join(map(str, argv))}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def holds(condition: Callable[[], object], within_seconds: float) -> bool:
    deadline = time.monotonic() + within_seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True


def side_by_side(works: Mapping[str, Callable[[], object]], repeats: int = REPEATS) -> dict[str, float]:
    """Median seconds, after a round that is not counted. They take turns, so that a slow minute hurts all alike."""
    rounds = [{name: seconds(work) for name, work in works.items()} for _ in range(1 + repeats)]
    return {name: statistics.median(each[name] for each in rounds[1:]) for name in works}


def median_seconds(work: Callable[[], object]) -> float:
    return side_by_side({"": work})[""]


def report(work: str, measured: str, target: str = "", is_met: bool | None = None) -> None:
    """As a row of the table in docs/measurements.md."""
    verdict = "" if is_met is None else "met" if is_met else "**missed**"
    print(f"| {work} | {measured} | {target} | {verdict} |", flush=True)


def report_speed(work: str, ours: float, theirs: float, at_least: float) -> None:
    measured = f"{ours:.2f} s against {theirs:.2f} s: {theirs / ours:.2f} times as fast"
    report(work, measured, f"at least {at_least:g}", theirs / ours >= at_least)


def report_cost(work: str, ours: float, floor: float, at_most: float) -> None:
    measured = f"{ours:.3g} s against {floor:.3g} s: {ours / floor:.2f} times as long"
    report(work, measured, f"at most {at_most:g}", ours / floor <= at_most)
