"""Options that several commands share, and the way from them to the service."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import click

from clusterctl.cli import shell_completion
from clusterctl.cli.prompts import ask_become_password, gather_passwords, take_from_environment
from clusterctl.cli.render import terminal
from clusterctl.documents.vault import Vault
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Inventory
from clusterctl.service import core
from clusterctl.service.core import Service
from clusterctl.service.events import Emit, Event, Info, Warn
from clusterctl.ssh.config import SshConfig
from clusterctl.ssh.dialer import Dialer
from clusterctl.ssh.prompts import Passwords
from clusterctl.units import parse_duration

T = TypeVar("T")
C = TypeVar("C", bound=Callable[..., Any])


def _settings(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value or not value.partition("=")[0].isidentifier():
            raise click.BadParameter(f"'{value}' is not KEY=VALUE.")
    return dict(value.split("=", 1) for value in values)


def duration(ctx: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    try:
        return None if value is None else parse_duration(value)
    except ValueError as expected:
        raise click.BadParameter(f"'{value}' is not {expected}.") from None


def _note_flag(ctx: click.Context, parameter: click.Parameter, value: bool) -> None:
    ctx.meta[str(parameter.name)] = value
    take_from_environment()


def inventory_option(command: C) -> C:
    """With the flags for logging in to its nodes."""
    noted: dict[str, Any] = {"is_flag": True, "expose_value": False, "callback": _note_flag}
    where = "A file, or nodes as a,b,c. Default: $CLUSTERCTL_INVENTORY, ./inventory.yaml, or the last bootstrapped."
    command = click.option("-K", "--ask-become-pass", help="Ask for the password of sudo.", **noted)(command)
    command = click.option("-k", "--ask-pass", help="Ask for the SSH password.", **noted)(command)
    return click.option(
        "-i", "--inventory", "inventory_file", metavar="FILE", type=click.Path(readable=False), help=where
    )(command)


limit_option = click.option(
    "-l",
    "--limit",
    metavar="NODES",
    shell_complete=shell_completion.nodes,
    help="Only these nodes or groups: 'gpu[01-16],!gpu07'.",
)
settings_option = click.option(
    "-e",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_settings,
    help="Set a variable. Can be repeated.",
)
skip_checks_option = click.option("--skip-checks", is_flag=True, help="Leave out the quick checks of the nodes.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
run_argument = click.argument("wanted", metavar="[RUN]", required=False, shell_complete=shell_completion.runs)


def named_inventory(file: str | None) -> str | None:
    """-i may also stand before the command."""
    before: str | None = click.get_current_context().find_root().params["inventory_file"]
    if None not in (file, before) and file != before:
        raise click.UsageError("Two inventories are named, and a command takes one.")
    return core.unless_empty(before if file is None else file)


def open_inventory(file: str | None, vault: Vault | None = None) -> Inventory:
    return core.open_inventory(named_inventory(file), _ssh_config(), show_message, vault)


@functools.cache
def _ssh_config() -> SshConfig:
    return SshConfig()


@functools.cache
def _passwords() -> Passwords:
    flags = click.get_current_context().meta
    return gather_passwords(flags.get("ask_pass", False), flags.get("ask_become_pass", False))


def default_passwords(login: str | None, become: str | None, ask_login: bool, ask_become: bool) -> None:
    """For where the flags and clusterctl's variables give none."""
    given = _passwords()
    given.login = given.login or login or (given.asker.ask("SSH password: ") if ask_login else None) or None
    given.become = given.become or become
    if ask_become and not given.become:
        given.become = ask_become_password(given.asker, given.login)


def show_message(event: Event) -> None:
    match event:
        case Info(text):
            terminal.say(text)
        case Warn(text):
            terminal.warn(text)


def with_service(inventory: Inventory, work: Callable[[Service], Awaitable[T]], emit: Emit = show_message) -> T:
    given = _passwords()

    async def connected() -> T:
        passwords = Passwords(given.asker, given.login, given.become, given.jump)  # Its locks belong to one event loop.
        fleet = Fleet(inventory, Dialer(_ssh_config(), passwords))
        async with core.open_service(fleet, emit, _this_inventory()) as service:
            return await work(service)

    return asyncio.run(connected())


def _this_inventory() -> str | None:
    return named_inventory(click.get_current_context().params.get("inventory_file"))


def follow_up(words: str) -> str:
    """A command to suggest, with the -i that this one was given."""
    return core.command_line(words, _this_inventory())
