"""The status and logs of 12 runs through one `Cluster`, beside the 24 commands that print the same."""

import sys

from testbed import testbed
from timing import report, run, side_by_side

RUNS = 12
SCRIPT = """
import sys
from clusterctl.api import Cluster
cluster = Cluster()
for run in map(cluster.run, sys.argv[1:]):
    assert run.status()["state"] == "succeeded" and list(run.logs())
"""

if __name__ == "__main__":
    with testbed(2) as bed:
        job = bed.job(command=["echo", "done"])
        ids = [bed.clusterctl("launch", job, "--queue").strip() for _ in range(RUNS)]
        for each in ids:
            bed.clusterctl("wait", each)
        works = {
            "api": lambda: run(*bed.inside, sys.executable, "-c", SCRIPT, *ids),
            "commands": lambda: [bed.clusterctl(name, each, "--json") for each in ids for name in ("status", "logs")],
        }
        times = side_by_side(works, repeats=3)
        work = f"Status and logs of {RUNS} runs on 2 nodes through the Python API, beside {2 * RUNS} commands"
        report(work, f"{times['api']:.2f} s against {times['commands']:.2f} s")
