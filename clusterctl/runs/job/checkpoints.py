"""A job's `checkpoints`, and what each node is told about them."""

import posixpath
import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from clusterctl import nodeset
from clusterctl.documents.fields import Fields
from clusterctl.documents.values import Table
from clusterctl.errors import BadInput, Place
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.checkpoints import probe
from clusterctl.node.run.checkpoints.settings import Inheritance, Settings
from clusterctl.runs.job.keys import CHECKPOINTS
from clusterctl.runs.status.view import Run
from clusterctl.session.remote import Session
from clusterctl.transfer.patterns import rule_for


class PartlyShared(BadInput):
    pass


@dataclass(frozen=True)
class Checkpoints:
    path: str
    rate: int = CHECKPOINTS["rate"].default_value
    place: Place | None = None
    exclude: tuple[str, ...] = ()

    def folder(self, workdir: str, home: str) -> str:
        is_at_home = self.path == "~" or self.path.startswith("~/")
        return posixpath.normpath(home + self.path[1:] if is_at_home else posixpath.join(workdir, self.path))

    def settings(self, folder: str, is_shared: bool, inherit: Inheritance | None) -> Settings:
        exclude = list(filter(None, map(rule_for, self.exclude)))
        return {"folder": folder, "is_shared": is_shared, "rate": self.rate, "exclude": exclude, "inherit": inherit}


def read_checkpoints(fields: Fields) -> Checkpoints | None:
    written, place = fields.table.get("checkpoints"), fields.place_of("checkpoints")
    if not isinstance(written, Table):
        path = fields.parsed("checkpoints", _path)
        return Checkpoints(path, place=place) if path else None
    inner = CHECKPOINTS.fields(written, place)
    if "path" not in written:
        raise BadInput("'checkpoints' has no 'path'", "Name the folder that the job saves in.", place)
    path, rate = inner.parsed("path", _path), CHECKPOINTS.read(inner, "rate")
    exclude = inner.texts("exclude")
    for pattern in exclude:
        if not rule_for(pattern):
            problem = f"'{pattern}' in the checkpoints' 'exclude' is no pattern"
            raise BadInput(problem, "Write it as in .gitignore, such as 'samples/' or '*.png'.", pattern.place)
    return Checkpoints(path, rate, place, tuple(map(str, exclude))) if path else None


def _path(text: str) -> str:
    is_url_or_pattern = "://" in text or "*" in text
    if is_url_or_pattern or text.lower() in ("true", "false") or (text and not text.strip("/")):
        raise ValueError("the folder on the nodes that the job saves in")
    return text


async def settle(
    fleet: Fleet,
    nodes: Iterable[Node],
    checkpoints: Checkpoints,
    run_id: str,
    workdirs: Mapping[str, str],
    homes: Mapping[str, str],
    resumed: Run | None,
    bystanders: Collection[str] = (),
) -> dict[str, Settings]:
    """`bystanders` will never have ranks, and so need not see storage that the others share."""
    nodes = list(nodes)
    written = {node.name: checkpoints.folder(workdirs[node.name], homes[node.name]) for node in nodes}
    folders, seen = await _probe(fleet, nodes, run_id, written, bystanders)
    seated = [name for name in folders if name not in bystanders]
    sharing = [name for name in seated if seen[name] > 1]
    if sharing and min(seen[name] for name in seated) < len(seated):
        problem = f"only some of the nodes share {folders[sharing[0]]}: {nodeset.fold(sharing)}"
        fix = "Choose a folder that all of the job's nodes share, or one that none do."
        raise PartlyShared(problem, fix, checkpoints.place)
    inherited = await _inheritances(fleet, nodes, checkpoints, homes, resumed, bool(sharing)) if resumed else {}
    return {name: checkpoints.settings(folder, seen[name] > 1, inherited.get(name)) for name, folder in folders.items()}


async def _probe(
    fleet: Fleet, nodes: list[Node], run_id: str, written: Mapping[str, str], bystanders: Collection[str]
) -> tuple[dict[str, str], dict[str, int]]:
    """Each node's folder, and how many of the nodes have that very one."""
    prefix = secrets.token_hex(4)
    marks = {node.name: f"{prefix}-{number}" for number, node in enumerate(nodes)}

    async def leave_mark(session: Session) -> str:
        name = session.node.name
        return await session.call(probe.leave_mark, written[name], run_id, marks[name], name in bystanders)

    folders = (await fleet.each(nodes, leave_mark)).require_all()
    seen = await fleet.each(nodes, lambda s: s.call(probe.count_marks, folders[s.node.name], run_id, prefix))
    await fleet.each(nodes, lambda s: s.call(probe.remove_mark, folders[s.node.name], run_id, marks[s.node.name]))
    return folders, seen.require_all()


async def _inheritances(
    fleet: Fleet, nodes: list[Node], checkpoints: Checkpoints, homes: Mapping[str, str], resumed: Run, is_shared: bool
) -> dict[str, Inheritance]:
    """A run that had no `checkpoints` is taken to have saved where this job does."""
    places = (await fleet.each(nodes, lambda session: session.call(probe.former_place, resumed.id))).require_all()
    workers: list[str] = resumed.as_json()["nodes"]
    node_count = {node.name: workers.index(then) for then, node in resumed.hosts.items() if then in workers}
    if not any(places.values()):
        raise BadInput(f"none of the nodes of {resumed.id} answers", "Its checkpoints are on them.")
    inherited: dict[str, Inheritance] = {}
    is_handed_on = False
    for name, place in sorted(places.items(), key=lambda each: each[0] not in node_count):
        workdir, folder, was_shared = place or ("", None, False)
        was_shared = was_shared if folder else is_shared
        # One node speaks for all on shared storage.
        speaks = place and not (was_shared and is_handed_on)
        is_handed_on |= bool(place) and was_shared
        inherited[name] = {
            "run": resumed.id,
            "folder": (folder or checkpoints.folder(workdir, homes[name])) if speaks else None,
            "is_shared": was_shared,
            "node_rank": node_count.get(name),
            "node_count": len(workers),
            "has_succeeded": resumed.state == "succeeded",
        }
    return inherited
