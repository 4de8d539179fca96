"""The first argument of every operation: the nodes, the way to them, and where events go."""

import contextlib
import shlex
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from clusterctl import nodeset
from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput, NodeError
from clusterctl.fleet import Fleet, fold_errors
from clusterctl.inventory.ansible.assembly import with_logins
from clusterctl.inventory.loader import allocation_inventory, find_inventory, load_inventory
from clusterctl.inventory.model import Inventory
from clusterctl.service.events import Emit, Info, Warn
from clusterctl.service.password_files import configured_vault
from clusterctl.ssh.config import SshConfig


@dataclass(frozen=True)
class Service:
    fleet: Fleet  # Its dialer has the passwords, and asks for those that are missing.
    emit: Emit
    named_inventory: str | None = None  # As the user gave it.

    @property
    def inventory(self) -> Inventory:
        return self.fleet.inventory

    def say(self, text: str) -> None:
        self.emit(Info(text))

    def warn(self, text: str) -> None:
        self.emit(Warn(text))

    def warn_of_nodes(self, errors: Mapping[str, NodeError]) -> None:
        for error in fold_errors(errors):
            self.warn(str(error))

    def command(self, words: str) -> str:
        return command_line(words, self.named_inventory)


def command_line(words: str, named_inventory: str | None) -> str:
    """A command to suggest, for the same inventory."""
    return f"clusterctl {words}" + (f" -i {shlex.quote(named_inventory)}" if named_inventory else "")


@contextlib.asynccontextmanager
async def open_service(fleet: Fleet, emit: Emit, named_inventory: str | None = None) -> AsyncIterator[Service]:
    """Closes the fleet afterwards."""
    async with fleet:
        try:
            yield Service(fleet, emit, named_inventory)
        finally:
            for file, addresses in fleet.dialer.newly_recorded().items():
                emit(Info(f"First contact with {nodeset.fold(addresses)}: recorded the host keys in {file}."))


def unless_empty(named: str | None) -> str | None:
    if named == "":  # As from a shell variable that is not set.
        raise BadInput("is empty", "Name an inventory, or leave -i out.", "-i")
    return named


def open_inventory(named: str | None, config: SshConfig, emit: Emit, vault: Vault | None = None) -> Inventory:
    """Without `vault`, that of Ansible's settings is used if there is need."""
    if not named and (allocated := allocation_inventory()):
        return allocated
    path, is_remembered = find_inventory(Path(named) if named else None)
    if is_remembered:
        emit(Info(f"Using {path}, the inventory that was last bootstrapped."))
    inventory = load_inventory(path)
    if inventory.unread:
        inventory = with_logins(inventory, vault or configured_vault())
    for warning in inventory.warnings:
        emit(Warn(warning))
    return config.applied_to(inventory)
