"""Finding the inventory, and reading it in whichever format it is."""

import contextlib
import os
import re
import warnings
from dataclasses import replace
from pathlib import Path

import platformdirs

from clusterctl.documents.text import read_text
from clusterctl.documents.yaml_file import YamlWarning
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.address_list import parse_inline_list
from clusterctl.inventory.detection import parser_for
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Inventory, Node
from clusterctl.inventory.pasted import debris_in
from clusterctl.node.files import write_atomically

DEFAULT_FILE = Path("inventory.yaml")
# What Ansible passes over in a folder.
_NO_INVENTORY = re.compile(
    r"\..*|(group|host)_vars|vars_plugins|.*(~|\.(bak|cfg|md|orig|py[co]|retry|rpm|rst|swp|txt))"
)


class NoInventory(BadInput):
    pass


def load_inventory(path: Path) -> Inventory:
    """A path that does not exist, and has a comma or a range, is itself the list of nodes."""
    if not os.path.lexists(path) and len(path.parts) == 1:
        if re.search(r",|\[.*\]", str(path)):
            return parse_inline_list(path)
        if path.suffix not in (".ini", ".json", ".txt", ".yaml", ".yml"):
            fix = f"Check the path. If it is a node, add a comma: -i {path},"
            raise BadInput("cannot be read: No such file or directory", fix, Place(str(path)))
    path = file_of(path)
    # Joined files leave a byte order mark, and pasted text a space with no width, that nobody can see.
    text = re.sub("(?m)^[\ufeff\u200b]+", "", read_text(path))
    with warnings.catch_warnings(record=True, action="always", category=YamlWarning) as caught:
        try:
            inventory = parser_for(text, path)(text, path)
        except BadInput as error:
            error.fix = debris_in(text[:100_000]) or error.fix
            raise
    noticed = dict.fromkeys(str(each.message) for each in caught if each.category is YamlWarning)
    return replace(inventory, warnings=(*noticed, *inventory.warnings)) if noticed else inventory


def file_of(path: Path) -> Path:
    """A folder stands for the one inventory in it."""
    if not path.is_dir():
        return path
    names = sorted(name for name in os.listdir(path) if not _NO_INVENTORY.fullmatch(name))
    if len(names) != 1 or (path / names[0]).is_dir():
        holds = ", ".join(names[:5]) + ", ..." * (len(names) > 5) or "no inventory"
        fix = "Name the inventory file with -i. Several files are not merged."
        raise BadInput(f"is a folder with {holds} in it", fix, Place(str(path)))
    return path / names[0]


def allocation_inventory() -> Inventory | None:
    """Inside an allocation of Slurm's, no file is needed."""
    if not os.environ.get("SLURM_JOB_ID") or os.environ.get("CLUSTERCTL_INVENTORY") or DEFAULT_FILE.exists():
        return None
    here = Node("here", Login("localhost", is_local=True), Place("$SLURM_JOB_ID"), slots=0)
    return Inventory(Path("$SLURM_JOB_ID"), (here,), is_file=False, slurm={})


def find_inventory(given: Path | None) -> tuple[Path, bool]:
    """The inventory's path, and whether it is only the one that was last bootstrapped."""
    if given is not None:
        return given, False
    if from_environment := os.environ.get("CLUSTERCTL_INVENTORY"):
        return Path(from_environment), False
    if DEFAULT_FILE.exists():
        return DEFAULT_FILE, False
    with contextlib.suppress(OSError):
        return Path(os.fsdecode(_memory().read_bytes())), True
    fix = "Name one with -i, write one with 'clusterctl init ADDRESS...', or practise with 'clusterctl lab up'."
    raise NoInventory("there is no inventory here", fix)


def remember(inventory: Inventory) -> None:
    # A read-only home costs only this convenience.
    with contextlib.suppress(OSError):
        _memory().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(_memory(), os.fsencode(inventory.source))


def _memory() -> Path:
    return platformdirs.user_state_path("clusterctl") / "last-inventory"
