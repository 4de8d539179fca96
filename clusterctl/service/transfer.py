"""Pushing files to the nodes, and pulling them back. Callers check a request first, before any password prompt."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.inventory.model import Node
from clusterctl.service.core import Service
from clusterctl.transfer import pull as pulling
from clusterctl.transfer import push as pushing
from clusterctl.transfer.ends import TransferListener
from clusterctl.transfer.push import Report, Request


@dataclass(frozen=True)
class TransferResult:
    report: Report
    bytes_sent: int | None = None  # From this machine, by a real push.
    changes: dict[str, list[str]] | None = None  # The nodes on which each path would change, by a dry run.

    def as_json(self) -> dict[str, Any]:
        errors, trouble = self.report.errors, self.report.trouble
        nodes = {
            name: {
                "path": receipt.path or None,
                "changed": receipt.changed,
                "bytes": receipt.received,
                "bytes_from_peers": receipt.from_peers,
                "written_by": receipt.written_by,
                "error": errors[name].problem if name in errors else None,
            }
            for name, receipt in self.report.receipts.items()
        }
        more = {"bytes_sent": self.bytes_sent, "changes": self.changes}
        return {"nodes": nodes, "error": trouble and trouble.problem} | {k: v for k, v in more.items() if v is not None}


class _Changes(TransferListener):
    def __init__(self) -> None:
        self.nodes_by_path: dict[str, list[str]] = {}

    def changed(self, path: str, nodes: list[str]) -> None:
        self.nodes_by_path["./" if path == "/" else path or "."] = nodes


async def push(
    service: Service, nodes: Sequence[Node], request: Request, watcher: TransferListener | None = None
) -> TransferResult:
    """A dry run's changes go to `watcher`, or without one into the result."""
    changes = _Changes()
    report = await pushing.push(
        service.fleet, nodes, request, watcher or (changes if request.is_dry else TransferListener())
    )
    if request.is_dry:
        return TransferResult(report, changes=changes.nodes_by_path)
    return TransferResult(report, bytes_sent=sum(receipt.from_source for receipt in report.receipts.values()))


async def pull(service: Service, nodes: Sequence[Node], request: Request, watcher: TransferListener) -> TransferResult:
    return TransferResult(await pulling.pull(service.fleet, nodes, request, watcher))


def check_push(request: Request) -> None:
    _check_paths(here=("SOURCE", request.source), on_nodes=("DEST", request.dest))
    pushing.find_source(request.source)


def check_pull(request: Request) -> None:
    _check_paths(here=("DEST", request.dest), on_nodes=("SOURCE", request.source))
    if os.path.lexists(request.dest) and not os.path.isdir(request.dest):
        raise BadInput(f"{request.dest} is not a folder", "DEST is the folder that gets a folder for each node.")


def _check_paths(here: tuple[str, str], on_nodes: tuple[str, str]) -> None:
    """Each is an argument's name and value. A habit from scp or the shell would make a folder with an odd name."""
    for name, path in (here, on_nodes):
        if not path:
            raise BadInput("it is empty", "Give a path.", name)
    name, path = on_nodes
    if re.match(r"[\w.@-]+:(/|~|$)", path):
        raise BadInput("give only the path, and pick nodes with --limit", "For a name with ':', begin with ./", name)
    if path.startswith("$"):
        raise BadInput("variables are not expanded on the nodes", "Write '~' for the home folder.", name)
