import asyncio
import contextlib
import sys

import click

from clusterctl.cli import options
from clusterctl.cli.render.exec_display import Collected, Streamed, TimedOut, report_endings
from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node, valid_user
from clusterctl.session.commands import Command
from clusterctl.session.remote import sudo_to
from clusterctl.tasks import task_group


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@options.inventory_option
@options.limit_option
@click.option("--fold", is_flag=True, help="Print equal output once, at the end, so that the odd node stands out.")
@click.option("-b", "--become", is_flag=True, help="Run it as root.")
@click.option("--become-user", metavar="USER", help="Run it as this user.")
@click.option("--timeout", metavar="DURATION", callback=options.duration, help="End it on a node after this long.")
@click.option(
    "-f", "--fanout", metavar="N", type=click.IntRange(1), help="At most this many nodes at once. Default: all."
)
@options.json_option
def exec(  # noqa: A001
    command: tuple[str, ...],
    inventory_file: str | None,
    limit: str | None,
    fold: bool,
    become: bool,
    become_user: str | None,
    timeout: float | None,
    fanout: int | None,
    as_json: bool,
) -> None:
    """Run a command on the nodes. They need no Python.

    One word is a line for the shell. Several are a program and its arguments, which arrive as they are. Ctrl-C ends
    the command on every node.

    \b
      clusterctl exec --fold -- nvidia-smi -L
      clusterctl exec --become -- 'dmesg | grep -i xid'
    """
    inventory = options.open_inventory(inventory_file)
    nodes = inventory.select(limit)
    names = [node.name for node in nodes]
    display = Collected(names) if fold or as_json else Streamed(names)
    user = valid_user(become_user) if become_user else "root" if become else None
    endings: dict[str, int | NodeError] = {}

    async def run_on(fleet: Fleet, node: Node) -> int:
        with contextlib.closing(await fleet.dialer.connect(node.login)) as connection:
            running = await Command.start(
                connection, list(command), sudo_to(user, connection, node.login, fleet.dialer.passwords)
            )
            try:
                async with asyncio.timeout(timeout or None):
                    return await running.relay(*display.receivers(node.name))
            except BaseException as error:
                if not isinstance(error, NodeError):
                    await running.end()
                if isinstance(error, TimeoutError):
                    raise TimedOut(f"was ended after the timeout of {timeout:g} s") from None
                raise

    async def run(fleet: Fleet) -> None:
        turns = asyncio.Semaphore(fanout or len(nodes))

        async def take_turn(node: Node) -> None:
            async with turns:
                try:
                    endings[node.name] = await run_on(fleet, node)
                except NodeError as error:
                    endings[node.name] = error
                finally:
                    display.finished(node.name)

        async with task_group() as group:
            for node in nodes:
                group.create_task(take_turn(node))

    try:
        with display:
            options.with_fleet(inventory, run)
    finally:
        in_order = {name: endings[name] for name in names if name in endings}
        if isinstance(display, Collected):
            display.print_json(in_order) if as_json else display.print_folded(in_order)
        report_endings(in_order, names)
    sys.exit(0 if all(ending == 0 for ending in endings.values()) else 1)
