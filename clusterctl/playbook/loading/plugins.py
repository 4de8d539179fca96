"""Refusing the user's plugins that would change a playbook without being named in it.

No plugin is loaded. One with a name of its own is refused where it is used. These are the others.
"""

import ast
from collections.abc import Collection
from pathlib import Path

from clusterctl.documents.text import read_text
from clusterctl.errors import BadInput, Place
from clusterctl.playbook.module_table import HOMES, OTHER_NAMES
from clusterctl.templating.filters import FILTERS
from clusterctl.templating.lookups import LOOKUP_NAMES
from clusterctl.templating.predicates import TESTS

# Their names beside a playbook or in a role, and in ~/.ansible/plugins.
PLUGIN_FOLDERS = {
    "action_plugins": "action",
    "filter_plugins": "filter",
    "library": "modules",
    "lookup_plugins": "lookup",
    "test_plugins": "test",
    "vars_plugins": "vars",
}


def refuse_overrides_in(parent: Path) -> None:
    """`parent` is a playbook's or a role's folder."""
    for kind in PLUGIN_FOLDERS:
        refuse_overrides(kind, parent / kind)


def refuse_overrides(kind: str, folder: Path) -> None:
    for file in sorted(folder.glob("[!_.]*" if kind == "library" else "[!_.]*.py")):
        if kind == "vars_plugins":
            problem = "is a plugin that gives variables, and clusterctl loads none"
            raise BadInput(problem, "Keep those variables in group_vars, or pass them with -e.", Place(str(file)))
        for name in sorted(_overridden(kind, file)):
            problem = f"takes the place of Ansible's own '{name}', and clusterctl loads no plugins"
            raise BadInput(problem, "Rename or remove it, if the usual one will do.", Place(str(file)))


def _overridden(kind: str, file: Path) -> Collection[str]:
    if kind == "filter_plugins":
        return _names_listed(file, "filters") & set(FILTERS)
    if kind == "test_plugins":
        return _names_listed(file, "tests") & set(TESTS)
    is_plugin = file.is_file() and file.suffix in ("", ".py", ".sh")
    return {file.stem} & {*(LOOKUP_NAMES if kind == "lookup_plugins" else (*HOMES, *OTHER_NAMES))} if is_plugin else ()


def _names_listed(file: Path, method: str) -> set[str]:
    """The keys of the mappings that are written in the method."""
    try:
        tree = ast.parse(read_text(file))
    except (SyntaxError, RecursionError, MemoryError):
        return set()  # Ansible could not load it either.
    methods = (each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef) and each.name == method)
    mappings = (each for function in methods for each in ast.walk(function) if isinstance(each, ast.Dict))
    return {str(key.value) for mapping in mappings for key in mapping.keys if isinstance(key, ast.Constant)}
