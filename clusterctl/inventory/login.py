"""How to log in to one machine."""

import getpass
from dataclasses import dataclass, field
from pathlib import Path


class DefaultUser(str):
    """A user name that the inventory does not state: the controller's own, or one from the SSH configuration."""


class DefaultPort(int):
    """Likewise a port."""


@dataclass(frozen=True)
class Login:
    address: str
    port: int = field(default=DefaultPort(22))
    user: str = field(default_factory=lambda: DefaultUser(getpass.getuser()))
    key: Path | None = None
    known_hosts: Path | None = None
    connect_timeout: float | None = None
    jump: "Login | None" = None
    lab_socket: Path | None = None
    password: str | None = field(default=None, repr=False)
    become_password: str | None = field(default=None, repr=False)
    ssh_arguments: tuple[str, ...] = ()  # As for the ssh command.
    is_local: bool = False  # The node is the controller itself, and no SSH is used.
    forwards_agent: bool = field(default=False, compare=False)  # Only for a playbook.
    unresolved: str | None = field(default=None, compare=False)  # Why only a playbook can know how to reach it.
    alias: str | None = None  # The address as written, where the SSH configuration has turned it into another.
