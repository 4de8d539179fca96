"""Which inventory `play` uses. A playbook can change anything, so that is never a guess."""

import os
from pathlib import Path

from clusterctl.errors import BadInput
from clusterctl.inventory.ansible.config_file import Setting
from clusterctl.inventory.loader import NoInventory, file_of, find_inventory
from clusterctl.playbook.loading.sources import as_shown
from clusterctl.service.events import Emit, Info


def inventory_for_play(named: str | None, configured: Setting | None, emit: Emit) -> str:
    if named:
        return named
    try:
        usual, is_remembered = find_inventory(None)
    except NoInventory:
        if not configured:
            raise
        return _configured(configured, None, emit)
    if configured:
        return _configured(configured, None if is_remembered else usual, emit)
    if is_remembered:
        fix = f"Name one with -i, or with 'inventory' in ansible.cfg. The one that was last bootstrapped is {usual}."
        raise NoInventory("there is no inventory here, and a playbook runs only where it is told to", fix)
    return str(usual)


def _configured(setting: Setting, usual: Path | None, emit: Emit) -> str:
    paths = setting.paths(",")
    if len(paths) != 1:
        problem = f"'{setting.name}' names {len(paths)} inventories, and clusterctl takes one"
        raise BadInput(problem, "Choose one with -i, or put the nodes in one file.", setting.place)
    if not os.path.exists(paths[0]):
        raise BadInput(f"there is no inventory {paths[0]}", "Check the path, or name one with -i.", setting.place)
    path = as_shown(file_of(paths[0]))
    if usual and file_of(usual).resolve() != path.resolve():
        problem = f"this names the inventory {path}, where clusterctl's other commands use {usual}"
        raise BadInput(problem, "Choose one with -i.", setting.place)
    emit(Info(f"Using {path}, the inventory that {setting.place.file} names."))
    return str(path)
