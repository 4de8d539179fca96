"""Light lab nodes, and what each tool needs to dial them directly and log in with the same key."""

import contextlib
import json
import os
import socket
import struct
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil
import yaml

from clusterctl.lab import lifecycle
from clusterctl.lab.image import USER_ID
from clusterctl.lab.record import Lab
from clusterctl.ssh.lab_socket import call_lab_daemon
from timing import CLUSTERCTL, run

HERE = Path(__file__).resolve().parent
_PEERS = HERE.parent / ".venv/peers"
_PEER_VERSIONS = ("pyinfra>=3.10,<3.11", "ansible-core>=2.19,<2.20", "mitogen>=0.3.54,<0.4", "ClusterShell>=1.9")
RECORDS = ".local/state/clusterctl/runs"

Argv = Sequence[str | Path]


def install_peers() -> Path:
    """Returns their environment."""
    run(sys.executable, "-m", "venv", _PEERS)
    run(_PEERS / "bin/pip", "install", *_PEER_VERSIONS)
    return _PEERS


class Testbed:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.key, self.known_hosts = folder / "lab/id_ed25519", folder / "lab/known_hosts"
        self.shared = folder / "lab/nodes/shared"
        self.inventory = folder / "inventory.yaml"
        inventory = yaml.safe_load((folder / "lab/inventory.yaml").read_text())
        with call_lab_daemon(Path(inventory.pop("lab")), timeout=5) as daemon:
            pid, _, _ = struct.unpack("3i", daemon.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        self.inventory.write_text(json.dumps(inventory))
        self.addresses: dict[str, str] = {node["name"]: node["address"] for node in inventory["nodes"]}
        self._daemon = psutil.Process(pid)
        self._find_roots()
        # Inside the lab's network nobody pays for the lab's ProxyCommand.
        self.inside = self.in_network_of(pid)
        self.ssh_config = folder / "ssh_config"
        self.ssh_config.write_text(f"User lab\nIdentityFile {self.key}\nUserKnownHostsFile {self.known_hosts}\n")

    def in_network_of(self, pid: int) -> list[str]:
        home = (f"HOME={self.folder}", f"XDG_STATE_HOME={self.folder}", f"XDG_CACHE_HOME={Path.home() / '.cache'}")
        return ["nsenter", f"--net=/proc/{pid}/ns/net", "env", *home, f"CLUSTERCTL_INVENTORY={self.inventory}"]

    def argv(self, *arguments: str | Path) -> Argv:
        return [*self.inside, *CLUSTERCTL, *arguments]

    def clusterctl(self, *arguments: str | Path) -> str:
        return run(*self.argv(*arguments))

    def ssh(self, node: str, command: str, *options: str) -> Argv:
        quick = "-oKexAlgorithms=curve25519-sha256"
        return [*self.inside, "ssh", "-F", self.ssh_config, quick, *options, self.addresses[node], command]

    def floor(self, mode: str) -> Argv:
        return [sys.executable, HERE / "floor.py", mode, self.key, self.known_hosts, *self.addresses.values()]

    def job(self, **keys: object) -> Path:
        (self.folder / "job.yaml").write_text(json.dumps({"launcher": "direct"} | keys))
        return self.folder / "job.yaml"

    def introduce_nodes(self) -> None:
        """All namespaces share one small table of neighbours, in which only permanent entries do not count."""
        results = json.loads(self.clusterctl("exec", "--json", "cat /sys/class/net/eth0/address"))["nodes"]
        lines = (
            f"neigh replace {self.addresses[n]} lladdr {each['stdout'].strip()} dev eth0" for n, each in results.items()
        )
        self.clusterctl("exec", "--become", "--", "sh", "-c", 'echo "$1" | ip -batch -', "sh", "\n".join(lines))

    def lab(self, *arguments: str) -> None:
        run(*CLUSTERCTL, "lab", *arguments, "--dir", self.folder / "lab")
        self._find_roots()

    def fault(self, action: str, *nodes: str) -> None:
        """As `lab`, but it starts no program and waits for no login."""
        lifecycle.ask_daemon(self._lab(), action, nodes)
        self._find_roots()

    def _lab(self) -> Lab:
        return Lab.load(self.folder / "lab") or sys.exit("the lab is gone")

    def start_afresh(self) -> None:
        for action in ("kill", "wipe", "restore"):
            self.fault(action, *self.addresses)
        lifecycle.await_nodes(self._lab(), self.addresses)

    def mount_read_only(self, source: str, target: Path) -> None:
        """Below the shared folder. Only the lab sees the mount, so it ends with the lab."""
        run("nsenter", f"--mount=/proc/{self._daemon.pid}/ns/mnt", "mount", "--no-mtab", "--bind", "-r", source, target)
        self.lab("reboot", *self.addresses)

    def root(self, node: str) -> Path:
        """As the node sees it, with its own mounts. If it is off, what has been written to its disk."""
        root = self._roots.get(node)
        with contextlib.suppress(OSError):
            if root and (root / "shared").samefile(self.shared):  # Until it has booted, that root is this machine's.
                return root
        return self.folder / "lab/nodes" / node / "disk"

    def _find_roots(self) -> None:
        """The lab's daemon has a child for each node that is on, which sits in the node's folder."""
        self._roots = {}
        for holder in self._daemon.children():
            with contextlib.suppress(psutil.Error):
                self._roots[Path(holder.cwd()).name] = Path(f"/proc/{holder.pid}/root")

    def home(self, node: str) -> Path:
        return self.root(node) / "home/lab"

    def processes(self, node: str | None = None) -> list[psutil.Process]:
        """All that the login has on the nodes, found by their root folder and not as clusterctl finds them."""
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):  # It has ended, or is not in a lab.
                if os.stat(f"/proc/{pid}").st_uid == USER_ID and self.shared.samefile(f"/proc/{pid}/root/shared"):
                    is_there = node in (None, Path(f"/proc/{pid}/root/etc/hostname").read_text().strip())
                    found += [psutil.Process(pid)] if is_there else []
        return found

    def process(self, node: str, word: str) -> psutil.Process | None:
        """A supervisor's watchdog has the same command line, and a shim has its rank's. Both are higher in the tree."""
        named = {}
        for each in self.processes(node):
            with contextlib.suppress(psutil.Error):
                named |= {each: (len(each.parents()), each.num_threads())} if word in each.cmdline() else {}
        return max(named, key=named.__getitem__, default=None)

    def newest_status(self, run_id: str) -> dict[str, Any]:
        """What the coordinator last told any node. Asking `clusterctl status` this often would take the machine."""
        copies = []
        for node in self.addresses:
            with contextlib.suppress(OSError):
                path = self.home(node) / RECORDS / run_id / "status.json"
                copies.append(json.loads(path.read_bytes())["run"] or {})
        return max(copies, key=lambda each: [each.get(key, 0) for key in ("term", "attempt", "serial")], default={})


@contextlib.contextmanager
def testbed(nodes: int) -> Iterator[Testbed]:
    with tempfile.TemporaryDirectory() as scratch:
        where = ("--dir", f"{scratch}/lab")
        run(*CLUSTERCTL, "lab", "up", "--kind", "light", "--nodes", str(nodes), *where, "--output", f"{scratch}/unused")
        try:
            yield Testbed(Path(scratch))
        finally:
            run(*CLUSTERCTL, "lab", "down", *where)
