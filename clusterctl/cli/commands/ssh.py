import os
import re
import shlex
import sys

import click

from clusterctl import nodeset
from clusterctl.cli import options, shell_completion
from clusterctl.cli.render import terminal
from clusterctl.errors import BadInput, NodeError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.model import Node
from clusterctl.service.core import Service
from clusterctl.ssh import interactive
from clusterctl.ssh.connection import SshConnection
from clusterctl.ssh.interactive import Forward

_HOST = r"(\[[^\]]+\]|[^:]+)"
_FORWARD = re.compile(rf"(?:(?:{_HOST}:(?=\d+:.+:))?(\d+):(?:{_HOST}:)?)?(\d+)")


def _forwards(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[Forward]:
    forwards = []
    for value in values:
        match = _FORWARD.fullmatch(value)
        if not match or not all(0 < int(port) < 65536 for port in (match[2] or match[4], match[4])):
            raise click.BadParameter(f"'{value}' is not PORT, LOCAL:PORT or [ADDRESS:]LOCAL:HOST:PORT.")
        listen, host = (match[at].strip("[]") if match[at] else "localhost" for at in (1, 3))
        forwards.append(Forward(listen, int(match[2] or match[4]), host, int(match[4])))
    return forwards


@click.command()
@click.argument("name", metavar="NODE", shell_complete=shell_completion.nodes)
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@click.option(
    "-L", "forwards", metavar="PORT", multiple=True, callback=_forwards, help="Forward a port. Also as for ssh -L."
)
@click.option("-N", "only_forwards", is_flag=True, help="Only forward, until Ctrl-C.")
@options.inventory_option
def ssh(
    name: str, command: tuple[str, ...], forwards: list[Forward], only_forwards: bool, inventory_file: str | None
) -> None:
    """Open a shell on a node, by the route that every other command takes. The exit status is the shell's.

    \b
      clusterctl ssh gpu01
      clusterctl ssh gpu01 -N -L 6006
      clusterctl ssh gpu01 -- htop
    """
    if only_forwards and (command or not forwards):
        raise click.UsageError("-N goes with -L, and with no command.")
    inventory = options.open_inventory(inventory_file)
    node, *others = inventory.select(name)
    if others:
        raise BadInput(
            f"'{name}' is {len(others) + 1} nodes", f"Name one of {nodeset.fold(n.name for n in (node, *others))}."
        )
    line = shlex.join(command) if command[1:] else "".join(command) or None
    with_terminal = sys.stdin.isatty() and (sys.stdout.isatty() or not line)

    async def visit(service: Service) -> int | list[str]:
        """The shell's status, or the program that must do it for us."""
        try:
            connection = await service.fleet.dialer.connect(node.login)
            if not isinstance(connection, SshConnection):
                return _program(service.fleet, node, line, forwards, only_forwards, with_terminal)
            for forward in forwards:
                await interactive.open_forward(connection, forward)
                terminal.say(
                    f"{forward.listen_address}:{forward.listen_port} leads to port {forward.port} on {node.name}."
                )
            if only_forwards:
                await interactive.stay_connected(connection)
            return await interactive.run_attached(connection, line, with_terminal)
        except NodeError as error:
            raise NodesFailed({node.name: error}) from None

    ending = options.with_service(inventory, visit)
    if isinstance(ending, list):
        os.execvp(ending[0], ending)
    sys.exit(ending)


def _program(
    fleet: Fleet, node: Node, line: str | None, forwards: list[Forward], only_forwards: bool, with_terminal: bool
) -> list[str]:
    if node.login.is_local:
        if forwards:
            raise BadInput(f"{node.name} is this machine, so its ports need no forwarding")
        return [os.environ.get("SHELL") or "/bin/sh", *(["-c", line] if line else [])]
    flags = [*(f"-L{forward}" for forward in forwards), "-N" if only_forwards else "-t" if with_terminal else "-T"]
    return [*fleet.dialer.openssh_argv(node.login, *flags), *filter(None, [line])]
