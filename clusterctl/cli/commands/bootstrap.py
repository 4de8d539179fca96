import asyncio
import signal
import sys
from typing import Any

import click

from clusterctl import shipped
from clusterctl.cli import bootstrap_checks, options, shell_completion, terminal
from clusterctl.cli.bootstrap_nodes import Nodes
from clusterctl.cli.bootstrap_steps import own_playbooks
from clusterctl.cli.commands.play import drive, playbook_options, sources_for
from clusterctl.cli.render import bootstrap_table, play_summary
from clusterctl.cli.render.bootstrap_display import BootstrapDisplay
from clusterctl.errors import Unreachable
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.loader import remember
from clusterctl.inventory.model import Inventory
from clusterctl.inventory.peers import refuse_one_machine_twice
from clusterctl.node.doctor.occupants import live_runs
from clusterctl.node.facts.equipment import Equipment, equipment
from clusterctl.node.network import machine
from clusterctl.playbook.execution.engine import Engine
from clusterctl.playbook.execution.recap import Recap
from clusterctl.playbook.loading.loader import load_playbook
from clusterctl.playbook.loading.sources import Sources

PLAYBOOK = shipped.PLAYBOOKS / "bootstrap.yml"


@click.command()
@click.argument("named", metavar="[INVENTORY]", required=False, shell_complete=shell_completion.files)
@playbook_options
@click.option("--force", is_flag=True, help="Go on even where a run is live.")
def bootstrap(
    named: str | None, inventory_file: str | None, as_json: bool, stream: bool, force: bool, **choices: Any
) -> None:
    """Make the nodes a training cluster. It is safe to run again.

    Its parts, as tags: before (your own scripts), base, packages (OpenMPI and pdsh), sshd, keys, storage,
    nvidia_driver, ascend, hostfiles, docker, nvidia_toolkit, environment (Python with torch and deepspeed),
    ssh_container and after. The tag peers is all that the nodes know of each other. docs/bootstrap.md lists the
    variables. The last example is for nodes with no internet.

    \b
      clusterctl bootstrap inventory.yaml
      clusterctl bootstrap --tags keys,hostfiles
      clusterctl bootstrap -e clusterctl_wheels_from=controller
    """
    if named and inventory_file and named != inventory_file:
        raise click.UsageError("Name the inventory once: as the argument, or with -i.")
    inventory = options.open_inventory(named or inventory_file)
    recap = run_bootstrap(inventory, sources_for(**choices), as_json, stream, force)
    if len(recap.to_retry()) < len(recap.counts) and not choices["check"]:
        remember(inventory)
    if recap.to_retry():
        sys.exit(1)
    if not choices["check"] and not as_json:
        terminal.say(f"Next: {options.follow_up('launch pretrain-gpt --follow')}")


def run_bootstrap(
    inventory: Inventory, sources: Sources, as_json: bool = False, stream: bool = False, force: bool = False
) -> Recap:
    (play,) = load_playbook(PLAYBOOK, sources)
    variables = bootstrap_checks.known_variables(PLAYBOOK.parent, sources)
    bootstrap_checks.check_variables(variables, inventory, sources)
    bootstrap_checks.check_tags(play, sources.options)
    display = BootstrapDisplay(stream)

    async def run(fleet: Fleet) -> tuple[Engine, dict[str, Equipment]]:
        nodes = Nodes(fleet, sources, play)
        bootstrap_checks.check_values(variables, nodes.scopes.values())
        before, after = (own_playbooks(moment, nodes.scopes, sources) for moment in ("before", "after"))
        plays = [*before, play, *after]
        engine = Engine(fleet, sources, display)
        engine.check(plays)
        if not (force or sources.options.check):
            runs = await nodes.ask(live_runs)
            bootstrap_checks.refuse_live_runs(runs.values)
            refuse_one_machine_twice(nodes.scopes, (await nodes.ask(machine, but=runs.errors)).values)
            silent = {name: error for name, error in runs.errors.items() if isinstance(error, Unreachable)}
            # They are not waited for twice. But a playbook that comes first may be what starts them.
            if silent and not before:
                terminal.error(NodesFailed(silent))
                engine.recap.add(nodes.scopes)
                for name in silent:
                    engine.recap.count(name, ["unreachable"])
                    engine.recap.unreachable.add(name)
        await drive(engine, plays, display, as_json)
        if engine.interrupt.is_requested:
            return engine, {}
        asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)  # There is nothing left to interrupt.
        return engine, (await nodes.ask(equipment, but=engine.recap.unreachable)).values

    engine, found = options.with_fleet(inventory, run)
    if not as_json:
        bootstrap_table.show(found)
    play_summary.report(engine.recap, {}, as_json, has=found)  # A slow task's own line has its time.
    if engine.interrupt.is_requested:
        raise KeyboardInterrupt
    return engine.recap
