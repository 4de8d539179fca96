"""One call of the Python API: its service, its messages and its errors."""

import collections
import contextlib
import logging
import os
import threading
import warnings
from collections.abc import AsyncIterator, Iterator

from clusterctl.api.loop_thread import log
from clusterctl.documents.password_variables import PASSWORD_VARIABLES
from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.inventory.model import Inventory
from clusterctl.printable import printable
from clusterctl.service.core import Service, open_inventory, open_service
from clusterctl.service.events import Event, Info, Warn
from clusterctl.service.kept import KeptConnections, Reuse
from clusterctl.ssh.prompts import Passwords

_MESSAGES_IN_AN_ERROR = 100
_reading_inventory = threading.Lock()  # Its reader catches Python's warnings, which are global.


class Call:
    """As a command does, each reads the inventory and the environment anew, and it never asks a question."""

    def __init__(self, kept: KeptConnections) -> None:
        self.named: str | None = None  # The inventory.
        self._kept = kept
        self._messages: collections.deque[str] = collections.deque(maxlen=_MESSAGES_IN_AN_ERROR)
        login, become, jump = (os.environ.get(name) or None for name in PASSWORD_VARIABLES.values())
        self.passwords = Passwords(None, login, become, jump)

    def emit(self, event: Event) -> None:
        if isinstance(event, Info | Warn):
            line = printable(f"warning: {event.text}" if isinstance(event, Warn) else event.text)
            text = line.removeprefix("warning: ")  # A launch's steps say theirs among their progress.
            log.log(logging.INFO if text == line else logging.WARNING, "%s", text)
            self._messages.append(line)

    def inventory(self, vault: Vault | None = None) -> Inventory:
        with _reading_inventory:
            return open_inventory(self.named, self._kept.ssh_config(), self.emit, vault)

    @contextlib.asynccontextmanager
    async def service(self, reuse: Reuse, inventory: Inventory | None = None) -> AsyncIterator[Service]:
        async with (
            self._kept.lend(inventory or self.inventory(), self.passwords, reuse) as fleet,
            open_service(fleet, self.emit, self.named) as service,
        ):
            yield service

    @contextlib.contextmanager
    def public_errors(self) -> Iterator[None]:
        """One of the two public classes, with the text that the command would print."""
        warnings.filterwarnings("ignore", module=r"clusterctl\.")
        try:
            yield
        except (ClusterctlError, OSError) as error:
            parts = error.parts() if isinstance(error, ClusterctlError) else [error]
            text = "\n".join([*self._messages, *(printable(f"error: {each}") for each in parts)])
            raise (BadInput if isinstance(error, BadInput) else ClusterctlError)(text.strip()) from None
