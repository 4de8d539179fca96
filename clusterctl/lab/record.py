"""A lab's folder, and the record that lets `lab down` find all of it even after a crash."""

import contextlib
import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from clusterctl.errors import BadInput, ClusterctlError, Place
from clusterctl.node.files import read_json, write_json

FORMAT = 1
KINDS = ("machine", "light", "loopback")
DEBIAN_SUITES = {11: "bullseye", 12: "bookworm", 13: "trixie"}
USUAL_DEBIAN = 12
MAX_NODES = 250
RECORD_FILE = "lab.json"

# Every process of a lab is started with this variable, or descends from one that was.
LAB_MARK = "CLUSTERCTL_LAB_ID"


@dataclass(frozen=True)
class LabNode:
    name: str
    address: str
    port: int


@dataclass(frozen=True)
class Lab:
    folder: Path
    id: str
    kind: str
    user: str
    nodes: tuple[LabNode, ...]
    debian: int = USUAL_DEBIAN  # Of machine and light nodes.

    @property
    def daemon_socket(self) -> Path:
        return self.folder / f"{self.id}.sock"

    @property
    def inventory(self) -> Path:
        return self.folder / "inventory.yaml"

    @property
    def ssh_config(self) -> Path:
        return self.folder / "ssh_config"

    @property
    def key(self) -> Path:
        return self.folder / "id_ed25519"

    @property
    def known_hosts(self) -> Path:
        return self.folder / "known_hosts"

    @property
    def daemon_log(self) -> Path:
        return self.folder / "keeper.log"  # Part of format 1.

    def node_folder(self, node: LabNode) -> Path:
        return self.folder / "nodes" / node.name

    def own_paths(self) -> list[Path]:
        """All that the lab puts in its folder, its record last."""
        files = [self.daemon_socket, self.inventory, self.ssh_config, self.key, self.known_hosts, self.daemon_log]
        return [self.folder / "nodes", *files, self.folder / RECORD_FILE]

    def save(self) -> None:
        fields = dataclasses.asdict(self)
        del fields["folder"]
        write_json(self.folder / RECORD_FILE, {"format": FORMAT, **fields})
        (self.folder / RECORD_FILE).chmod(0o644)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        saved = read_json(folder / RECORD_FILE)
        if not isinstance(saved, dict) or "format" not in saved:
            return None
        if isinstance(saved["format"], int) and saved["format"] > FORMAT:
            raise ClusterctlError(f"the lab in {folder} was made by a newer clusterctl", "Upgrade clusterctl.")
        with contextlib.suppress(KeyError, TypeError):
            nodes = tuple(LabNode(**each) for each in saved["nodes"])
            lab = cls(folder, saved["id"], saved["kind"], saved["user"], nodes, saved.get("debian", USUAL_DEBIAN))
            if saved["format"] == FORMAT and lab._is_sound():
                return lab
        fix = "Give --dir another folder. If a lab was here, end its processes and remove the folder."
        raise BadInput("is damaged, or is not the record of a lab", fix, Place(str(folder / RECORD_FILE)))

    def _is_sound(self) -> bool:
        texts = [self.id, self.user, *(text for node in self.nodes for text in (node.name, node.address))]
        return (
            self.kind in KINDS
            and self.debian in DEBIAN_SUITES
            and all(isinstance(text, str) and text for text in texts)
            and all(isinstance(node.port, int) for node in self.nodes)
        )


def sudo_caller() -> tuple[int, int] | None:
    """The uid and gid of the user who ran us through sudo, and who will want to use the lab without it."""
    if os.geteuid() == 0 and os.environ.get("SUDO_UID", "0") != "0":
        return int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"])
    return None


def default_folder() -> Path:
    caller = sudo_caller()
    # Outside root's home, which the caller cannot enter.
    made_through_sudo = Path(f"/var/lib/clusterctl-lab-{caller[0] if caller else os.getuid()}")
    if caller or (made_through_sudo / RECORD_FILE).exists():
        return made_through_sudo
    return platformdirs.user_state_path("clusterctl") / "lab"


def cache_folder() -> Path:
    return platformdirs.user_cache_path("clusterctl") / "lab"
