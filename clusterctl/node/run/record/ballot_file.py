"""`term.json`: a node's ballot, and the port on which its peers will look for it after a reboot."""

from __future__ import annotations

import contextlib
from typing import Any

from clusterctl.node.files import read_json, sync, write_json
from clusterctl.node.run.model.spec import FORMAT, Spec
from clusterctl.node.run.model.status import Ballot
from clusterctl.node.run.record.folder import RunFolder


def last_port(folder: RunFolder) -> int | None:
    """Of whichever launch. Nodes of an earlier one then find the port taken, and know that they were replaced."""
    port: int | None = (read_json(folder.term_file) or {}).get("port")
    return port


def read(folder: RunFolder, spec: Spec) -> Ballot | None:
    stored: dict[str, Any] = read_json(folder.term_file) or {}
    return stored["ballot"] if stored.get("launched") == spec["launched"] else None


def write(folder: RunFolder, spec: Spec, ballot: Ballot, port: int) -> None:
    stored = {"format": FORMAT, "launched": spec["launched"], "port": port, "ballot": ballot}
    write_json(folder.term_file, stored, sync_folder=True)


def forget(folder: RunFolder) -> None:
    """A full disk must not end a run. With no file, the node cannot rejoin, and so never acts on an outdated one."""
    with contextlib.suppress(FileNotFoundError):
        folder.term_file.unlink()
        sync(folder.path)
