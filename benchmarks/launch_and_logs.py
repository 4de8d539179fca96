"""Times a launch and a flood of logs beside doing each by hand, on the same two light lab nodes. Needs root.

python benchmarks/launch_and_logs.py
"""

import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import median_seconds, run

FLOOD_LINES = 500_000
PYTHON = "clusterctl/envs/default/bin/python"
HELLO = Path(__file__).resolve().parent.parent / "jobs/hello"
FLOOD = [
    "seq",
    "-f",
    "step %.0f loss 1.2345 tokens/s 47565 and some more text, to make it a usual line",
    str(FLOOD_LINES),
]


def measure(folder: Path, clusterctl: Callable[..., str]) -> None:
    inventory = ("-i", folder / "lab/inventory.yaml")
    # The lab's ProxyCommand is slow to start. A connection that stays open keeps that out of the peer's figures.
    ssh = [
        "ssh",
        "-F",
        str(folder / "lab/ssh_config"),
        f"-oControlPath={folder}/%n",
        "-oControlMaster=auto",
        "-oControlPersist=600",
    ]

    def by_hand(command: str) -> None:
        lines = [[*ssh, f"node{rank + 1}", command.replace("NODE_RANK", str(rank))] for rank in (0, 1)]
        started = [subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for line in lines]
        if {process.wait() for process in started} != {0}:
            sys.exit(f"failed: {command}")

    def launching(**job: object) -> Callable[[], str]:
        (folder / "job.yaml").write_text(json.dumps(job))
        return lambda: clusterctl("launch", folder / "job.yaml", "--follow", *inventory)

    clusterctl("bootstrap", *inventory)
    print(f"bootstrap, nothing to change  {median_seconds(lambda: clusterctl('bootstrap', *inventory)):5.1f} s")
    for launcher in ("direct", "torchrun", "deepspeed"):
        seconds = median_seconds(launching(launcher=launcher, sync=str(HELLO), command=["hello.py"]))
        print(f"all-reduce, {launcher:17} {seconds:5.1f} s")
    workdir = json.loads(clusterctl("status", "--json", *inventory))["workdirs"]["node1"]
    torchrun = f"GLOO_SOCKET_IFNAME=eth0 {PYTHON} -m torch.distributed.run --nnodes 2 --node-rank NODE_RANK"
    seconds = median_seconds(lambda: by_hand(f"{torchrun} --master-addr 10.77.0.1 {workdir}/hello.py"))
    print(f"all-reduce, ssh and torchrun  {seconds:5.1f} s")
    for name, work in (
        ("clusterctl", launching(launcher="direct", command=FLOOD)),
        ("ssh, unlabelled", lambda: by_hand(shlex.join(FLOOD))),
    ):
        print(f"flood, {name:17} {2 * FLOOD_LINES / median_seconds(work):10,.0f} lines/s")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def clusterctl(*arguments: str | Path) -> str:
            return run("env", f"XDG_STATE_HOME={folder}", sys.executable, "-m", "clusterctl", *arguments)

        clusterctl("lab", "up", "--kind", "light", "--dir", folder / "lab", "--output", folder / "inventory.yaml")
        try:
            measure(folder, clusterctl)
        finally:
            clusterctl("lab", "down", "--dir", folder / "lab")


if __name__ == "__main__":
    main()
