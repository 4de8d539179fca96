"""Which files of a folder travel, and what is in them."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from clusterctl.errors import BadInput
from clusterctl.node import trees
from clusterctl.node.blobs import Entry
from clusterctl.node.files import digest_of
from clusterctl.transfer.ignore_rules import OWN_FILE, IgnoreRules
from clusterctl.transfer.patterns import pattern_for
from clusterctl.transfer.secret_files import SecretFiles
from clusterctl.units import format_size

MAX_FILES = 100_000
MAX_BYTES = 2 * 1024**3

NEVER_SENT = (".git", "__pycache__")


@dataclass(frozen=True)
class Snapshot:
    entries: list[Entry]
    sources: dict[str, tuple[Path, int]]  # A file's path and size, by the digest of its content.
    warnings: list[str] = field(default_factory=list)


class TooLarge(BadInput):
    pass


class Chosen(NamedTuple):
    found: trees.Found
    is_asked_for: bool = False


def take_snapshot(root: Path, secrets: SecretFiles | None = None, checkpoints: str | None = None) -> Snapshot:
    """`root` is resolved. `checkpoints` is the path below it at which the job saves."""
    refuse_home(root)
    secrets = secrets or SecretFiles(folder=root)
    try:
        return _snapshot(root, _Walk(secrets, checkpoints, os.path.isdir))
    except TooLarge:
        # Then the files that absolute links lead to are data too.
        return _snapshot(root, _Walk(secrets, checkpoints, os.path.exists))


def _snapshot(root: Path, walk: "_Walk") -> Snapshot:
    def chosen() -> Iterator[Chosen]:
        yield from walk.below(root, str(root), "", IgnoreRules.above(root), [trees.Root(str(root), "")])

    entries, sources = read_files(root, chosen(), f".gitignore or {OWN_FILE}")
    sent = {".", *(entry["path"] for entry in entries)}
    for entry in entries:
        if entry["path"] in walk.targets and walk.targets[entry["path"]] not in sent:
            entry["needs_target"] = True
    warnings = warn_of_secrets(walk.withheld, "the sync", OWN_FILE)
    if checkpoints := walk.own_checkpoints:
        warnings.append(
            f"left what is in {checkpoints} here out of the sync, since the job would resume from it. "
            f"To start from it on purpose, add '!{pattern_for(checkpoints)}' to {OWN_FILE}."
        )
    return Snapshot(entries, sources, warnings)


def listed(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def warn_of_secrets(withheld: dict[str, str], what: str, ignore_file: str) -> list[str]:
    if not withheld:
        return []
    shown = listed([f"{path} ({kind})" for path, kind in withheld.items()])
    return [
        f"left out of {what}: {shown}. Pass values with 'secrets' in the job. To send "
        f"such a file on purpose, add '!{pattern_for(next(iter(withheld)))}' to {ignore_file}; list it there without "
        "the '!' to hear no more of it."
    ]


def refuse_home(root: Path) -> None:
    if Path.home().resolve().is_relative_to(root):
        fix = "It holds your keys and tokens. Move the job and its code into a folder of their own."
        raise BadInput(f"syncing {root} would send your whole home folder", fix)


def read_files(
    root: Path, chosen: Iterator[Chosen], ignore_file: str
) -> tuple[list[Entry], dict[str, tuple[Path, int]]]:
    try:
        entries, sources = [], {}
        for (path, location, status, link), is_asked_for in _within_limits(root, chosen, ignore_file):
            entry: Entry = {"path": path, "mode": stat.S_IMODE(status.st_mode)}
            if link:
                entry["link"] = link
            elif stat.S_ISREG(status.st_mode):
                entry["digest"] = digest_of(Path(location))
                sources[entry["digest"]] = Path(location), status.st_size
            if is_asked_for:
                entry["is_asked_for"] = True
            entries.append(entry)
    except OSError as error:
        fix = f"Make it readable, or list it in {ignore_file}."
        raise BadInput(f"cannot sync {error.filename}: {error.strerror}", fix) from None
    return entries, sources


def _within_limits(root: Path, chosen: Iterator[Chosen], ignore_file: str) -> list[Chosen]:
    kept = []
    total = 0
    for each in chosen:
        kept.append(each)
        total += each.found.status.st_size
        if len(kept) > MAX_FILES or total > MAX_BYTES:
            weights: Counter[str] = Counter()
            for found, _ in kept:
                weights[found.path.partition("/")[0]] += found.status.st_size if total > MAX_BYTES else 1
            raise TooLarge(
                f"{root} holds more than can be synced: {MAX_FILES:,} files or {format_size(MAX_BYTES)}",
                f"Most of it is in '{weights.most_common(1)[0][0]}'. List data in {ignore_file}.",
            )
    return kept


class _Walk:
    def __init__(self, secrets: SecretFiles, checkpoints: str | None, is_on_nodes: Callable[[str], bool]) -> None:
        """An absolute link is how a job names data, or room, that the nodes have too. `is_on_nodes` tells which."""
        self._is_on_nodes = is_on_nodes
        self._secrets = secrets
        self._checkpoints = checkpoints
        self.withheld: dict[str, str] = {}
        self.targets: dict[str, str] = {}  # Of the links that lead to something here. Empty if it is outside.
        self.own_checkpoints: str | None = None  # The folder, if something in it was left out.

    def below(self, folder: Path, real: str, top: str, rules: IgnoreRules, roots: list[trees.Root]) -> Iterator[Chosen]:
        """`folder` is spelled through any links that were followed, as the rules see it."""
        rules = rules.inside(folder)
        for name in sorted(os.listdir(real)):
            if name not in NEVER_SENT:
                yield from self._visit(folder / name, os.path.join(real, name), os.path.join(top, name), rules, roots)

    def _visit(
        self, spelled: Path, location: str, path: str, rules: IgnoreRules, roots: list[trees.Root]
    ) -> Iterator[Chosen]:
        status = os.lstat(location)
        link = trees.resolve_link(location, path, roots) if stat.S_ISLNK(status.st_mode) else None
        stays_a_link = link and (not link.leaves or (os.path.isabs(link.text) and self._is_on_nodes(link.real)))
        is_folder = not stays_a_link and os.path.isdir(location)
        if not (inner := rules.verdict(spelled, is_folder)):
            return
        is_asked_for = rules.asks_for(spelled, is_folder)
        if link:
            if stays_a_link:
                self._note_link(location, path, link)
                yield Chosen(trees.Found(path, location, status, link.text), is_asked_for)
                return
            if link.leads == trees.ABOVE:
                raise BadInput(trees.endless(str(spelled), link), f"Remove it, or list it in {OWN_FILE}.")
            refuse_home(Path(link.real))
            location, status, roots = link.real, os.stat(link.real), [*roots, trees.Root(link.real, path)]
            # To git a link is one file, so all that is behind a tracked one is wanted.
            inner = replace(rules, only_tracked=False)
        secret = self._secrets.held_in(location, path if link else "")
        if secret and not is_asked_for:
            self.withheld[path] = secret
        elif is_folder or stat.S_ISREG(status.st_mode):
            yield Chosen(trees.Found(path, location, status, ""), is_asked_for)
            if is_folder and path == self._checkpoints and not is_asked_for:
                self.own_checkpoints = path if any(not name.startswith(".") for name in os.listdir(location)) else None
            elif is_folder:
                yield from self.below(spelled, location, path, inner, roots)

    def _note_link(self, location: str, path: str, link: trees.Link) -> None:
        is_the_jobs_to_make = self._checkpoints and trees.is_within(link.path, self._checkpoints)
        is_venv = os.path.exists(os.path.join(location, "pyvenv.cfg"))
        if os.path.exists(location) and not is_the_jobs_to_make and not is_venv:
            self.targets[path] = link.path
