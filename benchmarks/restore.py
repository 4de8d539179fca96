"""What a restore moves between eight nodes, and how fast it brings back small files, beside tar through ssh."""

import json
import shlex
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from testbed import Testbed, testbed
from timing import report, report_cost, run, seconds

NODES, PART_BYTES, SMALL_FILE_BYTES = 8, 40 * 10**6, 4096
RECEIVED = "/sys/class/net/eth0/statistics/rx_bytes"
# It saves once, and rank 1 then dies when it is told to. A later attempt checks every byte of the rank's files.
RANK = f"""
import hashlib, os, pathlib, signal, sys, time
print("received", open("{RECEIVED}").read().strip())
rank, size = int(os.environ["RANK"]), int(sys.argv[1])
count = int(sys.argv[2]) if rank else 1
is_first = os.environ["CLUSTERCTL_ATTEMPT"] == "1"
folder = pathlib.Path("ckpt/step1/rank%d" % rank)
folder.mkdir(parents=True, exist_ok=True)
for number in range(count):
    file, content = folder / ("%d.bin" % number), hashlib.shake_128(b"%d %d" % (rank, number)).digest(size)
    if is_first:
        file.write_bytes(content)
    elif file.read_bytes() != content:
        sys.exit("%s is damaged" % file)
print("saved" if is_first else "resumed")
while not (is_first and rank == 1 and os.path.exists("die")):
    time.sleep(0.1)
os.kill(os.getpid(), signal.SIGKILL)
"""

Line = dict[str, Any]


def wait_for(what: str, look: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 900
    while not (found := look()):
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(2)
    return found


def launch(bed: Testbed, restore: str, workers: int, size: int, count: int) -> str:
    """Returns once the checkpoint is safe."""
    command, checkpoints = ["python3", "-c", RANK, str(size), str(count)], {"path": "ckpt", "restore": restore}
    job = bed.job(nodes=workers, restarts=1, spares=1, checkpoints=checkpoints, command=command)
    name = bed.clusterctl("launch", job).strip()
    wait_for("a safe checkpoint", lambda: json.loads(bed.clusterctl("status", name, "--json"))["safe_checkpoint"])
    return name


def resumed(bed: Testbed, name: str, workers: int) -> list[Line]:
    """The second attempt's log, once each rank has found its files right."""

    def look() -> list[Line]:
        lines = map(json.loads, bed.clusterctl("logs", name, "--json").splitlines())
        second = [line for line in lines if line["attempt"] == 2]
        return second if sum(line["text"] == "resumed" for line in second) == workers else []

    return wait_for("the second attempt", look)  # type: ignore[no-any-return]


def lose_node2(bed: Testbed) -> None:
    bed.lab("kill", "node2")
    time.sleep(20)  # To ask for the logs while the spare takes its place would add to what is measured.


def clear(bed: Testbed, name: str) -> None:
    bed.lab("restore")
    bed.clusterctl("stop", name)
    bed.clusterctl("undrain", "all")
    bed.clusterctl("clean", name, "--yes")


def received(bed: Testbed, nodes: list[str]) -> int:
    """By the kernel's count, with headers and heartbeats."""
    return sum(int(run(*bed.ssh(node, f"cat {RECEIVED}"))) for node in nodes)


def moved(bed: Testbed, restore: str, loses_node: bool) -> tuple[float, float]:
    """In parts: until the ranks start, and until the copies are made too."""
    name = launch(bed, restore, NODES, PART_BYTES, 1)
    workers = [f"node{NODES + 1 if loses_node and number == 2 else number}" for number in range(1, NODES + 1)]
    before = received(bed, workers)
    if loses_node:
        lose_node2(bed)
    else:
        run(*bed.ssh("node2", f"touch clusterctl/{name}/die"))
    lines = resumed(bed, name, NODES)
    at_start = sum(int(line["text"].split()[1]) for line in lines if line["text"].startswith("received "))
    time.sleep(5)
    at_rest = received(bed, workers)
    clear(bed, name)
    return (at_start - before) / PART_BYTES, (at_rest - before) / PART_BYTES


def small_files(bed: Testbed, count: int) -> tuple[float, float, float]:
    """Seconds from the choice of a checkpoint until the ranks start, for tar, and for tar with a sync."""
    name = launch(bed, "own", 2, SMALL_FILE_BYTES, count)
    lose_node2(bed)
    lines = resumed(bed, name, 2)
    began = min(line["time"] for line in lines)
    ended = min(line["time"] for line in lines if line["text"].startswith("received "))
    bed.lab("restore")
    bed.clusterctl("stop", name)
    source = shlex.join(map(str, bed.ssh("node3", f"tar -C clusterctl/{name}/ckpt -c step1")))

    def tar(then: str) -> float:
        run("sync")
        folder = f"clusterctl/{name}/{time.monotonic_ns()}"
        sink = shlex.join(map(str, bed.ssh("node1", f"mkdir {folder} && tar -C {folder} -x && {then}")))
        return seconds(lambda: run("bash", "-o", "pipefail", "-c", f"{source} | {sink}"))

    plain, synced = tar("true"), tar("sync -f .")
    clear(bed, name)
    return ended - began, plain, synced


def main() -> None:
    with testbed(NODES + 1) as bed:
        for title, loses_node, at_most in (("a killed rank", False, 0.05), ("a lost node", True, 1.2)):
            (own, own_at_rest), (everything, _) = (moved(bed, each, loses_node) for each in ("own", "all"))
            measured = f"{own:.2f} parts, and {own_at_rest:.2f} with the new copy, against {everything:.1f} for `all`"
            work = f"Moved by `restore: own` after {title}, on {NODES} nodes with {PART_BYTES // 10**6} MB each"
            report(work, measured, f"at most {at_most:g}", own <= at_most)
    with testbed(3) as bed:
        for count, repeats in ((10_000, 3), (100_000, 1)):
            rounds = [small_files(bed, count) for _ in range(repeats)]
            ours, plain, synced = map(statistics.median, zip(*rounds, strict=True))
            report_cost(f"Restoring {count:,} files of 4 KiB, against `tar` through `ssh`", ours, plain, 2)
            report_cost("The same, against `tar` and then `sync`", ours, synced, 2)


if __name__ == "__main__":
    main()
