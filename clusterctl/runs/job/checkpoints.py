"""A job's `checkpoints`, and the settings that each node gets for them."""

import posixpath
import secrets
from dataclasses import dataclass

from clusterctl.documents.fields import Fields
from clusterctl.documents.values import Table
from clusterctl.errors import BadInput, Place
from clusterctl.node.run.model.checkpoints import Inheritance, Settings
from clusterctl.runs.job.keys import CHECKPOINTS
from clusterctl.runs.job.steps import words_of
from clusterctl.runs.job.substitution import filled
from clusterctl.templating.substitution import JobScope
from clusterctl.transfer.patterns import rule_for


@dataclass(frozen=True)
class Checkpoints:
    path: str
    rate: int = CHECKPOINTS["rate"].default_value
    place: Place | None = None
    exclude: tuple[str, ...] = ()
    restore: str = CHECKPOINTS["restore"].default_value
    everywhere: tuple[str, ...] = ()
    upload_timeout: float = CHECKPOINTS["upload_timeout"].default_value
    has_upload: bool = False  # The command is a part of each node's program.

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
            "upload": {"timeout": self.upload_timeout} if self.has_upload else None,
            "inherit": inherit,
        }


def read_checkpoints(job: Fields, scope: JobScope) -> Checkpoints | None:
    written, place = job.table.get("checkpoints"), job.place_of("checkpoints")
    if not isinstance(written, Table):
        path = filled(job, scope, ["checkpoints"]).parsed("checkpoints", _path)
        return Checkpoints(path, place=place) if path else None
    inner = filled(CHECKPOINTS.fields(written, place), scope, CHECKPOINTS.keys() - {"upload"})
    if "path" not in written:
        raise BadInput("'checkpoints' has no 'path'", "Name the folder that the job saves in.", place)
    path, rate = inner.parsed("path", _path), CHECKPOINTS.read(inner, "rate")
    exclude, everywhere = _patterns(inner, "exclude"), _patterns(inner, "everywhere")
    restore = CHECKPOINTS.read(inner, "restore")
    if everywhere and not inner.has("restore"):
        fix = "Add 'restore: own'. Without it, every node gets every file."
        raise BadInput("'everywhere' goes with 'restore: own'", fix, inner.place_of("everywhere"))
    if inner.has("upload_timeout") and "upload" not in written:
        fix = "Add the command that uploads a checkpoint, or take it out."
        raise BadInput("'upload_timeout' goes with 'upload'", fix, inner.place_of("upload_timeout"))
    timeout = CHECKPOINTS.read(inner, "upload_timeout")
    return Checkpoints(path, rate, place, exclude, restore, everywhere, timeout) if path else None


def read_upload(job: Fields, scope: JobScope) -> list[list[str]]:
    """The command's words, each cut where `{{ checkpoint }}` stands. So no text of the user's can be taken for that."""
    if not read_checkpoints(job, scope) or not isinstance(written := job.table["checkpoints"], Table):
        return []
    mark = f"/{secrets.token_hex(8)} /"  # As a real folder may, it has a space, so that `quote` quotes it.
    inner = filled(CHECKPOINTS.fields(written, job.place_of("checkpoints")), scope.adding(checkpoint=mark), ["upload"])
    words = [word.split(mark) for word in words_of(inner, "upload")]
    if words and all(len(pieces) == 1 for pieces in words):
        fix = (
            "It is a folder that holds one whole save, while the job's own may be written to at any time:\n"
            '    upload: [s5cmd, sync, "{{ checkpoint }}/", "s3://bucket/{{ run_id }}/"]'
        )
        raise BadInput("the checkpoints' 'upload' does not use {{ checkpoint }}", fix, inner.place_of("upload"))
    return words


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
