"""Running a playbook of the user's."""

import os
from collections.abc import Iterable
from pathlib import Path

from clusterctl.errors import BadInput
from clusterctl.inventory.ansible.config_file import Setting
from clusterctl.inventory.loader import NoInventory, file_of, find_inventory
from clusterctl.playbook.execution.engine import Driver, Engine
from clusterctl.playbook.execution.recap import Recap
from clusterctl.playbook.loading.ansible_config import AnsibleConfig
from clusterctl.playbook.loading.sources import Sources, as_shown
from clusterctl.playbook.model import Play
from clusterctl.playbook.observer import Observer
from clusterctl.service.core import Service
from clusterctl.service.events import Emit, Info
from clusterctl.service.password_files import password_from


def vault_files(config: AnsibleConfig, given: Iterable[Path], was_typed: bool = False) -> list[Path]:
    """Those of Ansible's settings need not exist if a password is given in another way."""
    files = list(given)
    return files + [file for file in config.vault_files if not (files or was_typed) or file.exists()]


def configured_passwords(config: AnsibleConfig) -> tuple[str | None, str | None]:
    """For SSH and for sudo."""
    login, become = (
        os.fsdecode(password_from(file, kind)) if file else None
        for file, kind in ((config.password_file, "SSH"), (config.become_password_file, "sudo"))
    )
    return login, become or config.become_password


def inventory_for_play(named: str | None, configured: Setting | None, emit: Emit) -> str:
    """A playbook can change anything, so its inventory is never a guess."""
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


async def play(
    service: Service, plays: list[Play], sources: Sources, observer: Observer | None = None, drive: Driver = Engine.run
) -> Recap:
    engine = Engine(service.fleet, sources, observer or Observer(service.warn))
    await drive(engine, plays)
    return engine.recap
