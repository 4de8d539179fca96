"""Finding and reading the files of a playbook: roles, tasks and variables."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from clusterctl.documents.values import Table, Text
from clusterctl.documents.variable_files import variable_files
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.playbook.loading.plugins import refuse_overrides_in
from clusterctl.playbook.loading.value_checks import listed, mapping, only_keys
from clusterctl.playbook.model import Inherited, Role, merged
from clusterctl.playbook.options import Options

SUFFIXES = (".yml", ".yaml", ".json", "")
MAX_DEPTH = 64

_META_KEYS = ("allow_duplicates", "argument_specs", "collections", "dependencies", "galaxy_info")


class MissingFile(BadInput):
    pass


class Sources:
    """A file is parsed once, and again only if it has changed."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._parsed: dict[tuple[Path, int, int], Any] = {}
        self._roles: dict[tuple[Path, str, str], Role] = {}

    def read(self, path: Path) -> Any:
        try:
            status = path.stat()
        except OSError:
            return read_yaml(path)  # It explains what is wrong.
        version = (path, status.st_mtime_ns, status.st_size)
        if version not in self._parsed:
            self._parsed[version] = read_yaml(as_shown(path), vault=self.options.vault)
        return self._parsed[version]

    def variables(self, path: Path) -> dict[str, Any]:
        return mapping(self.read(path), Place(str(path), 1))

    def _role_variables(self, folder: Path, name: str) -> dict[str, Any]:
        """Unlike in group_vars, a file comes before a folder of the same name."""
        files = [path for suffix in SUFFIXES if os.path.isfile(path := folder / f"{name}{suffix}")][:1]
        return merged(*map(self.variables, files or variable_files(folder, name)))

    def role(self, name: str, outer: Inherited, place: Place, defaults: str = "main", variables: str = "main") -> Role:
        beside = [role.folder.parent for role in outer.roles[-1:]]
        return self._role(self._role_folder(name, outer, beside, place), outer, defaults, variables, ())

    def _role_folder(self, name: str, outer: Inherited, beside: list[Path], place: Place) -> Path:
        search_path = [outer.playbook_folder / "roles", *self.options.roles_path, *beside]
        for parent in (*search_path, outer.playbook_folder, Path.cwd()):
            if name and os.path.isdir(folder := parent / os.path.expanduser(name)):
                return Path(os.path.abspath(folder))
        known = [each.name for parent in search_path for each in parent.glob("*/")]
        fix = f"{suggest(name, known)} Roles kept elsewhere are found with --roles-path.".strip()
        raise MissingFile(f"there is no role '{name}' in {search_path[0]}", fix, place)

    def _role(self, folder: Path, outer: Inherited, defaults: str, variables: str, needed_by: tuple[Path, ...]) -> Role:
        if (folder, defaults, variables) in self._roles:
            return self._roles[folder, defaults, variables]
        refuse_overrides_in(folder)
        meta = self.variables(file) if (file := role_file(folder / "meta", "main")) else {}
        dependencies = []
        if isinstance(meta, Table):
            only_keys(meta, _META_KEYS, "a role's meta file")
            for written in listed(meta.get("dependencies")):
                name, entry = role_entry(written, meta.place_of("dependencies"))
                needed = self._role_folder(name, outer, [folder.parent], entry.place)
                if needed in (chain := (*needed_by, folder)) or len(chain) > MAX_DEPTH:
                    raise circle("the roles' dependencies", (*chain, needed), entry.place)
                dependencies.append((self._role(needed, outer, "main", "main", chain), entry))
        for kind, name in (("defaults", defaults), ("vars", variables)):
            if name != "main" and not (folder / kind / name).is_dir():
                role_file(folder / kind, name)
        self._roles[folder, defaults, variables] = role = Role(
            folder.name,
            folder,
            self._role_variables(folder / "defaults", defaults),
            self._role_variables(folder / "vars", variables),
            tuple(dependencies),
            meta.get("allow_duplicates") is True,
        )
        return role


def as_shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def role_entry(written: Any, place: Place) -> tuple[str, Table]:
    """A role's name, and its keywords and parameters."""
    if not isinstance(written, Table):
        return written if isinstance(written, Text) else str(written), Table(getattr(written, "place", place))
    key = "role" if "role" in written else "name"
    if not written.get(key):
        raise BadInput("the entry names no role", "Add 'role: NAME'.", written.place)
    entry = Table(written.place)
    entry.update((each, value) for each, value in written.items() if each != key)
    entry.key_places = written.key_places
    return written[key] if isinstance(written[key], Text) else str(written[key]), entry


def role_file(folder: Path, name: str) -> Path | None:
    """Only `main` may be missing."""
    found = next((path for suffix in SUFFIXES if os.path.isfile(path := folder / f"{name}{suffix}")), None)
    if not found and name != "main":
        raise MissingFile(f"there is no '{name}' in {folder}", suggest(name, (each.stem for each in folder.glob("*"))))
    return found


def task_file(name: str, outer: Inherited, kind: str, place: Place) -> Path:
    folders = [file.parent for file in reversed(outer.files)]
    folders += [each for folder in outer.folders for each in (folder / kind, folder)]
    for folder in folders:
        if name and os.path.isfile(path := folder / os.path.expanduser(name)):
            return Path(os.path.normpath(path))
    fix = suggest(name, (each.name for each in folders[0].glob("*.y*ml")))
    raise MissingFile(f"there is no file '{name}' in {folders[0]}", fix, place)


def circle(what: str, chain: Iterable[Path], place: Place) -> BadInput:
    paths = list(chain)
    again = next((at for at, path in enumerate(paths) if path in paths[:at]), None)
    if again is None:
        return BadInput(f"{what} are nested more than {MAX_DEPTH} deep", place=place)
    names = " -> ".join(path.name for path in paths[paths.index(paths[again]) : again + 1])
    return BadInput(f"{what} go round in a circle: {names}", place=place)
