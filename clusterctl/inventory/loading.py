"""Finding the inventory, and telling its format by its content."""

import contextlib
import os
import re
from pathlib import Path

import platformdirs

from clusterctl.documents.text import read_text
from clusterctl.errors import BadInput
from clusterctl.inventory.address_list import parse_address_list
from clusterctl.inventory.model import Inventory
from clusterctl.inventory.native import parse_native
from clusterctl.node.files import write_atomically

DEFAULT_FILE = Path("inventory.yaml")

_YAML_LINE = re.compile(r"""^[ \t]*(["']?[\w-]+["']?[ \t]*:(\s|$)|-\s|---|\{|\[[ \t]*(["']|$))""", re.MULTILINE)


def load_inventory(path: Path) -> Inventory:
    text = read_text(path)
    return parse_native(text, path) if _YAML_LINE.search(text) else parse_address_list(text, path)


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
    raise BadInput("there is no inventory here", fix)


def remember(inventory: Inventory) -> None:
    # A read-only home costs only this convenience.
    with contextlib.suppress(OSError):
        _memory().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(_memory(), os.fsencode(inventory.path.resolve()))


def _memory() -> Path:
    return platformdirs.user_state_path("clusterctl") / "last-inventory"
