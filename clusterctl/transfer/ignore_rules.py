"""What a code sync leaves out by git's rules, and by .clusterctlignore."""

import contextlib
import functools
import os
import re
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from clusterctl.documents.password_variables import child_environment
from clusterctl.documents.text import read_text
from clusterctl.errors import BadInput
from clusterctl.node.transfer.source import marked
from clusterctl.transfer.patterns import has_wildcard, rule_for

OWN_FILE = ".clusterctlignore"


class _Rule(NamedTuple):
    base: Path
    pattern: re.Pattern[str]
    ignores: bool
    is_literal: bool

    def fits(self, path: Path, is_folder: bool) -> bool:
        return bool(self.pattern.search(marked(str(path.relative_to(self.base)), is_folder)))


class _Checkout:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def tracks(self, path: Path) -> bool:
        """The file, or any file in the folder."""
        return str(path.relative_to(self._folder)) in self._tracked

    @functools.cached_property
    def _tracked(self) -> set[str]:
        """Asked for only once a rule would leave something out."""
        argv = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z"]
        # In a hook they name the repository that is being committed to, which may be another.
        env = {name: value for name, value in child_environment().items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
        problem = f"cannot tell which files of {self._folder} git tracks, and those must be synced"
        try:
            done = subprocess.run(argv, cwd=self._folder, env=env | {"LC_ALL": "C"}, capture_output=True)
        except FileNotFoundError:
            raise BadInput(problem, "Install git.") from None
        if done.returncode and b"not a git repository" not in done.stderr:
            raise BadInput(problem, done.stderr.decode(errors="replace").strip())
        files = set(os.fsdecode(done.stdout).split("\0"))
        return files | {str(each) for folder in set(map(os.path.dirname, files)) for each in Path(folder, "_").parents}


@dataclass(frozen=True)
class IgnoreRules:
    """Those that hold in one folder. Later ones overrule earlier ones."""

    gits: tuple[_Rule, ...] = ()
    own: tuple[_Rule, ...] = ()
    checkout: _Checkout | None = None
    only_tracked: bool = False  # The folder itself is ignored.

    @classmethod
    def above(cls, root: Path) -> "IgnoreRules":
        """The user's own, and those of the folders above, up to the top of the checkout."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
        gits, own = _personal_rules(root), []
        for folder in reversed([each for each in root.parents if top and each.is_relative_to(top)]):
            # A folder that is asked for by name is wanted even where the checkout ignores it.
            gits += [rule for rules in _git_rules(folder) if not _hides(root, rules) for rule in rules]
            own += [] if _hides(root, rules := _rules(folder, folder / OWN_FILE)) else rules
        return cls(tuple(gits), tuple(own), _Checkout(root) if top else None)

    def inside(self, folder: Path) -> "IgnoreRules":
        return replace(
            self,
            gits=(*self.gits, *(rule for rules in _git_rules(folder) for rule in rules)),
            own=(*self.own, *_rules(folder, folder / OWN_FILE)),
            checkout=_Checkout(folder) if (folder / ".git").exists() else self.checkout,
        )

    def verdict(self, path: Path, is_folder: bool) -> "IgnoreRules | None":
        """None if it is left out. Otherwise the rules that hold below it."""
        if own := _last_fitting(self.own, path, is_folder):
            return None if own.ignores else replace(self, only_tracked=False)
        gits = _last_fitting(self.gits, path, is_folder)
        # A virtual environment works only where it was made.
        if self.only_tracked or (gits and gits.ignores) or (is_folder and (path / "pyvenv.cfg").exists()):
            return replace(self, only_tracked=True) if self.checkout and self.checkout.tracks(path) else None
        return self

    def asks_for(self, path: Path, is_folder: bool) -> bool:
        """By its name. A pattern such as `!*.json` was not written with this very file in mind."""
        return any(not rule.ignores and rule.is_literal and rule.fits(path, is_folder) for rule in self.own)


def _last_fitting(rules: tuple[_Rule, ...], path: Path, is_folder: bool) -> _Rule | None:
    return next((rule for rule in reversed(rules) if rule.fits(path, is_folder)), None)


def _git_rules(folder: Path) -> list[list[_Rule]]:
    return [_rules(folder, folder / name) for name in (".git/info/exclude", ".gitignore")]


def _rules(base: Path, file: Path) -> list[_Rule]:
    lines = read_text(file).split("\n") if file.is_file() else []
    parsed = ((line, rule_for(line)) for line in lines)
    return [_Rule(base, re.compile(rule[0]), rule[1], not has_wildcard(line)) for line, rule in parsed if rule]


def _personal_rules(root: Path) -> list[_Rule]:
    file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    with contextlib.suppress(FileNotFoundError):
        asking = ["git", "config", "--type=path", "--get", "core.excludesFile"]
        if chosen := subprocess.run(asking, cwd=root, env=child_environment(), capture_output=True).stdout.strip():
            file = root / os.fsdecode(chosen)
    return _rules(root, file)


def _hides(root: Path, rules: list[_Rule]) -> bool:
    folders = (folder for folder in (root, *root.parents) if rules and rules[0].base in folder.parents)
    return any(rule and rule.ignores for rule in (_last_fitting(tuple(rules), folder, True) for folder in folders))
