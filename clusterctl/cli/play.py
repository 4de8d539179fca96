import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from clusterctl.cli import options, terminal
from clusterctl.cli.play_display import PlayDisplay, print_recap
from clusterctl.documents.values import Text
from clusterctl.errors import Place
from clusterctl.inventory.model import Inventory
from clusterctl.playbook.engine import Engine, Options
from clusterctl.playbook.loader import load_playbook
from clusterctl.playbook.model import Play


def playbook_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.json_option,
        click.option("--skip-tags", metavar="TAGS", multiple=True, help="Leave out tasks with these tags."),
        click.option("-t", "--tags", metavar="TAGS", multiple=True, help="Only tasks with these tags."),
        click.option("--diff", is_flag=True, help="Show how files change."),
        click.option("--check", is_flag=True, help="Change nothing; report what would change."),
        options.settings_option,
        options.limit_option,
        options.inventory_option,
    ):
        command = option(command)
    return command


def run_playbook(
    plays: list[Play],
    inventory: Inventory,
    limit: str | None = None,
    settings: dict[str, str] | None = None,
    check: bool = False,
    diff: bool = False,
    tags: tuple[str, ...] = (),
    skip_tags: tuple[str, ...] = (),
    as_json: bool = False,
) -> list[bool]:
    """For each node, whether it got through."""
    variables = {name: Text(value, Place(f"-e {name}")) for name, value in (settings or {}).items()}
    chosen = Options(limit, check, diff, _split(tags), _split(skip_tags), variables)
    try:
        with PlayDisplay() as display:
            counts = options.with_fleet(inventory, lambda fleet: Engine(fleet, chosen, display).run(plays))
    except KeyboardInterrupt:
        terminal.say("Interrupted. A task that was under way on a node is left to finish there.")
        raise
    if as_json:
        terminal.print_json({"nodes": counts})
    else:
        terminal.say("")
        print_recap(counts)
    return [not (numbers["failed"] or numbers["unreachable"]) for numbers in counts.values()]


def _split(tags: tuple[str, ...]) -> frozenset[str]:
    return frozenset(tag.strip() for each in tags for tag in each.split(",") if tag.strip())


@click.command()
@click.argument("playbook", type=click.Path(path_type=Path))
@playbook_options
def play(playbook: Path, inventory_file: str | None, **choices: Any) -> None:
    """Run a playbook, written in the part of Ansible's language that docs/playbooks.md lists.

    \b
      clusterctl play setup.yml --check --diff
    """
    inventory = options.open_inventory(inventory_file)
    sys.exit(0 if all(run_playbook(load_playbook(playbook), inventory, **choices)) else 1)
