"""Writing out `~/` in a node's program, so that the plan, doctor and the ranks all have the same path."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from clusterctl.node.run.model.plan import ContainerPlan, Program, Step
from clusterctl.node.run.model.tilde import expand_argument

_SETS_HOME = "--env=HOME="
_CONFIGURATIONS = (".json", ".yaml", ".yml", ".toml")
_CONFIGURED_PATH = re.compile(r"""(?m)((?:[:=,\[]|^ *-|^) *["']?)(?<!\w:)(~/[^\s"',\]}]*)""")


@dataclass(frozen=True)
class Homes:
    login: str
    inside: str  # A container's own.
    mounted: tuple[str, ...] = ()

    @classmethod
    def of(cls, login: str, container: ContainerPlan | None) -> Self:
        if not container:
            return cls(login, login)
        given = [each.removeprefix(_SETS_HOME) for each in container["options"] if each.startswith(_SETS_HOME)]
        mounted = tuple(mount["target"] for mount in (*container["mounts"], container["workdir"]))
        return cls(login, given[-1] if given else "/root", mounted)

    def expand(self, path: str) -> str:
        """In a container, `~/data` is the login's if that is mounted, as it is by `mounts: [~/data]`."""
        outside = self.login.rstrip("/") + path[1:]
        is_mounted = any(map(PurePosixPath(posixpath.normpath(outside)).is_relative_to, self.mounted))
        return outside if is_mounted else self.inside.rstrip("/") + path[1:]

    def path(self, path: str) -> str:
        return self.expand(path) if path.startswith("~/") else path

    def word(self, word: str) -> str:
        return expand_argument(word, self.expand)


def with_home_paths(program: Program, homes: Homes) -> Program:
    return {
        **program,
        "command": list(map(homes.word, program["command"])),
        "launcher_args": list(map(homes.word, program["launcher_args"])),
        "env": {name: homes.word(value) for name, value in program["env"].items()},
        "prepend": {name: list(map(homes.path, paths)) for name, paths in program["prepend"].items()},
        "source": list(map(homes.path, program["source"])),
        "files": {name: _file(name, text, homes) for name, text in program["files"].items()},
        "before": [_step(step, homes) for step in program["before"]],
        "after": [_step(step, homes) for step in program["after"]],
    }


def _step(step: Step, homes: Homes) -> Step:
    return {
        **step,
        "command": list(map(homes.word, step["command"])),
        "chdir": step["chdir"] and homes.path(step["chdir"]),
        "creates": step["creates"] and homes.path(step["creates"]),
        "share": step["share"] and list(map(homes.path, step["share"])),
    }


def _file(name: str, text: str, homes: Homes) -> str:
    """Only a configuration's values. A script's own shell expands its paths."""
    if not name.endswith(_CONFIGURATIONS) or "~/" not in text:
        return text
    return _CONFIGURED_PATH.sub(lambda match: match[1] + homes.expand(match[2]), text)
