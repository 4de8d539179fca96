"""Light lab nodes, and what each tool needs to dial them directly and log in with the same key."""

import contextlib
import json
import socket
import struct
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from clusterctl.ssh.lab_socket import call_lab_daemon
from timing import CLUSTERCTL, run

HERE = Path(__file__).resolve().parent
_PEERS = HERE.parent / ".venv/peers"
_PEER_VERSIONS = ("pyinfra>=3.10,<3.11", "ansible-core>=2.19,<2.20", "mitogen>=0.3.54,<0.4", "ClusterShell>=1.9")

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
        self.inventory = folder / "inventory.yaml"
        inventory = yaml.safe_load((folder / "lab/inventory.yaml").read_text())
        with call_lab_daemon(Path(inventory.pop("lab")), timeout=5) as daemon:
            pid, _, _ = struct.unpack("3i", daemon.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        self.inventory.write_text(json.dumps(inventory))
        self.addresses: dict[str, str] = {node["name"]: node["address"] for node in inventory["nodes"]}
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


@contextlib.contextmanager
def testbed(nodes: int) -> Iterator[Testbed]:
    with tempfile.TemporaryDirectory() as scratch:
        where = ("--dir", f"{scratch}/lab")
        run(*CLUSTERCTL, "lab", "up", "--kind", "light", "--nodes", str(nodes), *where, "--output", f"{scratch}/unused")
        try:
            yield Testbed(Path(scratch))
        finally:
            run(*CLUSTERCTL, "lab", "down", *where)
