"""The files that a Dockerfile is built from, by the rules of .dockerignore."""

import hashlib
import json
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from clusterctl.documents.text import read_text
from clusterctl.errors import BadInput
from clusterctl.inventory.model import Inventory
from clusterctl.node.transfer.source import Rule, marked
from clusterctl.node.trees import Found
from clusterctl.runs.job.image_source import Build
from clusterctl.transfer.patterns import has_wildcard, rule_for
from clusterctl.transfer.secret_files import SecretFiles
from clusterctl.transfer.snapshot import NEVER_SENT, Chosen, Snapshot, read_files, refuse_home, warn_of_secrets

_READS_CONTEXT = re.compile(rb"(?im)^\s*(COPY|ADD)\b|--mount=")


@dataclass(frozen=True)
class Context:
    dockerfile: bytes
    snapshot: Snapshot
    digest: str  # Of all that the build is given.


def read_context(build: Build, inventory: Inventory | None = None) -> Context:
    try:
        dockerfile = build.dockerfile.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {build.dockerfile}: {error.strerror}") from None
    snapshot = Snapshot([], {})
    if _READS_CONTEXT.search(dockerfile):
        refuse_home(build.context)
        snapshot = _snapshot(build, SecretFiles(inventory, build.context))
    given = json.dumps([dockerfile.hex(), snapshot.entries, build.args], sort_keys=True)
    return Context(dockerfile, snapshot, hashlib.sha256(given.encode()).hexdigest())


def _snapshot(build: Build, secrets: SecretFiles) -> Snapshot:
    """Links stay links, as in any build."""
    root, patterns = build.context, _patterns(build)
    withheld: dict[str, str] = {}
    asked_for = _rules([each for each in patterns if each.startswith("!") and not has_wildcard(each)])

    def chosen() -> Iterator[Chosen]:
        for location, status in _walk(root, root, _rules(patterns)):
            path = str(location.relative_to(root))
            if any(path.startswith(f"{each}/") for each in withheld):
                continue
            secret = secrets.held_in(str(location))
            if secret and not any(re.search(pattern, marked(path, False)) for pattern, _ in asked_for):
                withheld[path] = secret
            else:
                link = os.readlink(location) if stat.S_ISLNK(status.st_mode) else ""
                yield Chosen(Found(path, str(location), status, link))

    entries, sources = read_files(root, chosen(), ".dockerignore")
    return Snapshot(entries, sources, warn_of_secrets(withheld, "the build's context", ".dockerignore"))


def _rules(patterns: list[str]) -> list[Rule]:
    return list(filter(None, map(rule_for, patterns)))


def _patterns(build: Build) -> list[str]:
    """Unlike git's, every pattern starts at the top."""
    own = build.dockerfile.with_name(f"{build.dockerfile.name}.dockerignore")
    files = (own, build.context / ".containerignore", build.context / ".dockerignore")
    patterns = []
    for line in next((read_text(file) for file in files if os.path.isfile(file)), "").splitlines():
        if (pattern := line.strip().removeprefix("!").strip()) and not line.startswith("#"):
            sign = "!" if line.strip().startswith("!") else ""
            patterns.append(sign + posixpath.normpath("/" + pattern.lstrip("/")))
    return patterns


def _is_ignored(path: Path, rules: list[Rule]) -> bool:
    subjects = [marked(str(each), False) for each in (path, *path.parents[:-1])]
    matching = (ignores for pattern, ignores in reversed(rules) if any(re.search(pattern, each) for each in subjects))
    return next(matching, False)


def _walk(root: Path, folder: Path, rules: list[Rule]) -> Iterator[tuple[Path, os.stat_result]]:
    has_exceptions = not all(ignores for _, ignores in rules)
    for path in sorted(folder.iterdir()):
        if path.name in NEVER_SENT:
            continue
        status, is_ignored = path.lstat(), _is_ignored(path.relative_to(root), rules)
        if not stat.S_ISDIR(status.st_mode):
            if not is_ignored and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                yield path, status
        elif not is_ignored:
            yield path, status
            yield from _walk(root, path, rules)
        elif has_exceptions and os.access(path, os.R_OK | os.X_OK) and (kept := list(_walk(root, path, rules))):
            yield path, status
            yield from kept
