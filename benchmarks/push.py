"""Pushes 1 GB to eight light lab nodes, beside scp to each. Needs root, and 10 GB of disk.

python benchmarks/push.py

The bytes are the kernel's count for the interface by which this machine reaches the lab, headers included.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from clusterctl.inventory.loader import load_inventory
from clusterctl.ssh.lab_socket import socket_in_lab
from timing import run

NODES = [f"node{number}" for number in range(1, 9)]
GIGABYTE = 10**9
SMALL_FILES = 20_000
CLUSTERCTL = (sys.executable, "-m", "clusterctl")
SIOCGSKNS = 0x894C

Argv = Sequence[str | Path]


def bytes_sent(lab: Path) -> int:
    with socket_in_lab(load_inventory(lab / "inventory.yaml").nodes[0].login.lab_socket) as inside:
        namespace = fcntl.ioctl(inside, SIOCGSKNS)
    table = run("nsenter", f"--net=/proc/{os.getpid()}/fd/{namespace}", "cat", "/proc/net/dev")
    os.close(namespace)
    return next(int(line.partition(":")[2].split()[8]) for line in table.splitlines() if "hub:" in line)


def report(name: str, lab: Path, *commands: Argv, kill_after: int | None = None) -> None:
    before, began = bytes_sent(lab), time.monotonic()
    started = [subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for argv in commands]
    if kill_after:
        while bytes_sent(lab) - before < kill_after:
            time.sleep(0.1)
        os.kill(started[0].pid, signal.SIGKILL)
    ends = [os.wait4(process.pid, 0) for process in started]
    if not kill_after and any(status for _, status, _ in ends):
        sys.exit(f"failed: {name}")
    seconds, memory = time.monotonic() - began, sum(usage.ru_maxrss for *_, usage in ends) * 1024
    print(
        f"{name:28} {seconds:6.1f} s {(bytes_sent(lab) - before) / 1e6:9.1f} MB sent {memory / 1e6:5.0f} MB of memory"
    )


def measure(folder: Path, lab: Path) -> None:
    def on_each(command: str) -> set[str]:
        return {run("ssh", "-F", lab / "ssh_config", node, command) for node in NODES}

    def push(name: str) -> Argv:
        return (*CLUSTERCTL, "push", folder / name, name, "-i", lab / "inventory.yaml")

    def check_and_remove() -> None:
        if on_each("sha256sum < data; rm data") != {digest}:
            sys.exit("the copies differ")

    with (folder / "data").open("wb") as data:
        for _ in range(1000):
            data.write(os.urandom(GIGABYTE // 1000))
    digest = run("sha256sum", folder / "data").split()[0] + "  -\n"
    report("1 GB", lab, push("data"))
    report("1 GB, repeated", lab, push("data"))
    check_and_remove()
    report("1 GB, killed half-way", lab, push("data"), kill_after=GIGABYTE // 2)
    report("1 GB, resumed", lab, push("data"))
    check_and_remove()
    copies = [("scp", "-F", lab / "ssh_config", folder / "data", f"{node}:data") for node in NODES]
    report("1 GB, scp to all at once", lab, *copies)
    on_each("rm data")
    for number in range(SMALL_FILES):
        (folder / f"small/{number % 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"small/{number % 100}/{number}").write_bytes(os.urandom(2000))
    report(f"{SMALL_FILES:,} files of 2 kB", lab, push("small"))
    report(f"{SMALL_FILES:,} files, repeated", lab, push("small"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, lab = Path(scratch), Path(scratch, "lab")
        if shutil.disk_usage(folder).free < (len(NODES) + 2) * GIGABYTE:
            sys.exit(f"there is too little room in {folder.parent}")
        os.environ["XDG_STATE_HOME"] = scratch
        size = ("--kind", "light", "--nodes", str(len(NODES)))
        run(*CLUSTERCTL, "lab", "up", *size, "--dir", lab, "--output", folder / "inventory.yaml")
        try:
            measure(folder, lab)
        finally:
            run(*CLUSTERCTL, "lab", "down", "--dir", lab)


if __name__ == "__main__":
    main()
