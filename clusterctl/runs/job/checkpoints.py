"""A job's `checkpoints`, and the settings that each node gets for them."""

import posixpath
from dataclasses import dataclass

from clusterctl.documents.fields import Fields
from clusterctl.documents.values import Table
from clusterctl.errors import BadInput, Place
from clusterctl.node.run.model.checkpoints import Inheritance, Settings
from clusterctl.runs.job.keys import CHECKPOINTS
from clusterctl.transfer.patterns import rule_for


@dataclass(frozen=True)
class Checkpoints:
    path: str
    rate: int = CHECKPOINTS["rate"].default_value
    place: Place | None = None
    exclude: tuple[str, ...] = ()
    restore: str = CHECKPOINTS["restore"].default_value
    everywhere: tuple[str, ...] = ()

    def folder(self, workdir: str, home: str) -> str:
        is_at_home = self.path == "~" or self.path.startswith("~/")
        return posixpath.normpath(home + self.path[1:] if is_at_home else posixpath.join(workdir, self.path))

    def settings(self, folder: str, is_shared: bool, inherit: Inheritance | None) -> Settings:
        return {
            "folder": folder,
            "is_shared": is_shared,
            "rate": self.rate,
            "exclude": list(filter(None, map(rule_for, self.exclude))),
            "restore": self.restore,
            "everywhere": list(filter(None, map(rule_for, self.everywhere))),
            "upload": None,
            "inherit": inherit,
        }


def read_checkpoints(fields: Fields) -> Checkpoints | None:
    written, place = fields.table.get("checkpoints"), fields.place_of("checkpoints")
    if not isinstance(written, Table):
        path = fields.parsed("checkpoints", _path)
        return Checkpoints(path, place=place) if path else None
    inner = CHECKPOINTS.fields(written, place)
    if "path" not in written:
        raise BadInput("'checkpoints' has no 'path'", "Name the folder that the job saves in.", place)
    path, rate = inner.parsed("path", _path), CHECKPOINTS.read(inner, "rate")
    exclude, everywhere = _patterns(inner, "exclude"), _patterns(inner, "everywhere")
    restore = CHECKPOINTS.read(inner, "restore")
    if everywhere and not inner.has("restore"):
        fix = "Add 'restore: own'. Without it, every node gets every file."
        raise BadInput("'everywhere' goes with 'restore: own'", fix, inner.place_of("everywhere"))
    return Checkpoints(path, rate, place, exclude, restore, everywhere) if path else None


def _patterns(fields: Fields, key: str) -> tuple[str, ...]:
    for pattern in (patterns := fields.texts(key)):
        if not rule_for(pattern):
            problem = f"'{pattern}' in the checkpoints' '{key}' is no pattern"
            raise BadInput(problem, "Write it as in .gitignore, such as 'samples/' or '*.png'.", pattern.place)
    return tuple(map(str, patterns))


def _path(text: str) -> str:
    is_url_or_pattern = "://" in text or "*" in text
    if is_url_or_pattern or text.lower() in ("true", "false") or (text and not text.strip("/")):
        raise ValueError("the folder on the nodes that the job saves in")
    return text
