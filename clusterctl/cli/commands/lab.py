import dataclasses
import shlex
from pathlib import Path
from typing import Any

import click

from clusterctl import nodeset
from clusterctl.cli import options, shell_completion
from clusterctl.cli.render import terminal
from clusterctl.errors import ClusterctlError
from clusterctl.inventory.loader import DEFAULT_FILE, load_inventory
from clusterctl.lab import access, lifecycle
from clusterctl.lab.record import DEBIAN_SUITES, KINDS, MAX_NODES, USUAL_DEBIAN, Lab, default_folder
from clusterctl.units import counted

folder_option = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    envvar="CLUSTERCTL_LAB",
    default=default_folder,
    help="The lab's own folder, for more than one lab. Default: $CLUSTERCTL_LAB, or one in your state folder.",
)
size_option = click.option("-n", "--nodes", "count", type=click.IntRange(1, MAX_NODES), default=2, show_default=True)
kind_option = click.option(
    "--kind",
    type=click.Choice(KINDS),
    help="machine: own Debian root and systemd. light: the same without systemd. loopback: needs no root. "
    "Default: machine where that works, else loopback.",
)


@click.group()
def lab() -> None:
    """A practice cluster on this machine, which real SSH leads into.

    \b
      clusterctl lab up --nodes 4
      clusterctl lab cut node3
      clusterctl lab down
    """


@lab.command()
@size_option
@kind_option
@click.option(
    "--debian",
    type=click.Choice(list(DEBIAN_SUITES)),
    help=f"The release of Debian that machine and light nodes run. Default: {USUAL_DEBIAN}.",
)
@folder_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEFAULT_FILE,
    show_default=True,
    help="Where to put the inventory. A file of your own is never replaced.",
)
@options.json_option
def up(count: int, kind: str | None, debian: int | None, folder: Path, output: Path, as_json: bool) -> None:
    """Start the nodes, and print the path of their inventory.

    \b
      clusterctl lab up --nodes 4 --kind light
    """
    started = lifecycle.bring_up(folder, count, kind, terminal.say, debian)
    terminal.say(f"{counted(count, f'{started.kind} node')} up: {nodeset.fold(node.name for node in started.nodes)}.")
    if not access.offer_inventory(started, output):
        terminal.warn(f"{output} was left as it is, so name the lab's inventory with -i")
        output = started.inventory
    terminal.say(f"A shell there: ssh -F {shlex.quote(str(started.ssh_config))} node1")
    terminal.say(f"Next: clusterctl bootstrap {shlex.quote(str(output))}")
    if as_json:
        terminal.print_json(_described(started) | {"inventory": str(output.absolute())})
    else:
        print(output.absolute())


@lab.command()
@folder_option
def down(folder: Path) -> None:
    """End the lab and delete its nodes' disks. This also clears up after a crash.

    \b
      clusterctl lab down
    """
    if terminal.can_ask():  # Deleting the disks can take a minute.
        terminal.say("Taking the lab down ...")
    terminal.say("The lab is down." if lifecycle.take_down(folder) else f"There is no lab in {folder}.")


@lab.command()
@folder_option
@options.json_option
def status(folder: Path, as_json: bool) -> None:
    """Show which nodes are up, off, cut off or split off.

    \b
      clusterctl lab status --json
    """
    described = _described(_running(folder))
    if as_json:
        terminal.print_json(described)
    else:
        keys = ("name", "address", "port", "state")
        terminal.print_table(
            [key.upper() for key in keys], ([str(node[key]) for key in keys] for node in described["nodes"])
        )


def _described(found: Lab) -> dict[str, Any]:
    states = lifecycle.ask_daemon(found, "status", [])
    return {
        "kind": found.kind,
        "inventory": str(found.inventory),
        "ssh_config": str(found.ssh_config),
        "nodes": [dataclasses.asdict(node) | {"state": states[node.name]} for node in found.nodes],
    }


def _running(folder: Path) -> Lab:
    found = Lab.load(folder)
    if not found or not lifecycle.is_running(found):
        raise ClusterctlError(f"no lab is running in {folder}", "Start one with 'clusterctl lab up'.")
    return found


def _fault_command(action: str, summary: str, needs_nodes: bool = True) -> click.Command:
    @lab.command(action, help=f"{summary}\n\n\b\n  clusterctl lab {action} node2")
    @click.argument(
        "patterns",
        metavar="NODES..." if needs_nodes else "[NODES]...",
        nargs=-1,
        required=needs_nodes,
        shell_complete=shell_completion.nodes,
    )
    @folder_option
    def command(patterns: tuple[str, ...], folder: Path, wipe: bool = False) -> None:
        found = _running(folder)
        names = [node.name for node in load_inventory(found.inventory).select(",".join(patterns) or None)]
        states = lifecycle.ask_daemon(found, action, names)
        if wipe:  # Only now, so that all lose their power together.
            lifecycle.ask_daemon(found, "wipe", names)
        lifecycle.await_nodes(found, [name for name in names if states[name] in ("up", "split off")])
        for state in dict.fromkeys(states[name] for name in names):
            terminal.say(f"{nodeset.fold(name for name in names if states[name] == state)}: {state}")

    return command


wipe_option = click.option("--wipe", is_flag=True, help="Lose their disks too. 'restore' then brings back blank nodes.")
wipe_option(_fault_command("kill", "Cut the nodes' power."))
_fault_command("cut", "Cut the nodes off the network.")
_fault_command("split", "Split the network between these nodes and the rest. You still reach all.")
_fault_command("reboot", "Cut the nodes' power, and start them again.")
_fault_command("restore", "Bring back killed, cut-off or split-off nodes; by default all.", needs_nodes=False)
