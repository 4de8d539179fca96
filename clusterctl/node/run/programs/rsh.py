"""What mpirun is given in place of ssh. The command for a node's daemon goes to that node's supervisor.

So the daemon and its ranks are that supervisor's descendants, in the job's environment, and nodes need no keys.
"""

from __future__ import annotations

import sys
from pathlib import Path

from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.local_server import LocalConnection


def main(path: Path) -> None:
    folder = RunFolder(path)
    host, *words = sys.argv[3:]
    node = folder.spec()["workers"][int(host.rpartition("-")[2])]
    LocalConnection.to_supervisor(folder).send({"daemon": " ".join(words), "node": node})
