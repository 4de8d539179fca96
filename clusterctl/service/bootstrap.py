"""Bootstrap from start to end: check, run the playbook with the user's own around it, and list what the nodes have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from clusterctl import shipped
from clusterctl.bootstrap import checks
from clusterctl.bootstrap.nodes import Nodes
from clusterctl.bootstrap.user_steps import user_playbooks
from clusterctl.errors import Unreachable
from clusterctl.fleet import NodesFailed
from clusterctl.inventory import loader
from clusterctl.inventory.model import Inventory
from clusterctl.inventory.peers import refuse_one_machine_twice
from clusterctl.node.doctor.occupants import live_runs
from clusterctl.node.facts.equipment import Equipment, equipment
from clusterctl.node.network import machine
from clusterctl.playbook.execution.engine import Driver, Engine
from clusterctl.playbook.execution.recap import Recap
from clusterctl.playbook.loading import preflight
from clusterctl.playbook.loading.loader import load_playbook
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.model import Play
from clusterctl.playbook.observer import Observer
from clusterctl.service.core import Service

PLAYBOOK = shipped.PLAYBOOKS / "bootstrap.yml"


@dataclass(frozen=True)
class BootstrapResult:
    recap: Recap
    equipment: dict[str, Equipment]

    def as_json(self) -> dict[str, Any]:
        return self.recap.as_json() | {"has": self.equipment}


def load(inventory: Inventory, sources: Sources, warn: Callable[[str], None]) -> Play:
    """Refuses unknown variables and tags. It needs no node, so it can come before any password prompt."""
    (play,) = load_playbook(PLAYBOOK, sources)
    checks.check_variables(checks.known_variables(PLAYBOOK.parent, sources), inventory, sources, warn)
    preflight.check_tags([play], sources.options, warn)  # The engine does not, as the play has includes.
    return play


async def bootstrap(
    service: Service,
    play: Play,
    sources: Sources,
    force: bool = False,
    remember: bool = True,
    observer: Observer | None = None,
    drive: Driver = Engine.run,
) -> BootstrapResult:
    """With `remember`, the inventory becomes the default of later commands, once any node has been set up."""
    fleet, observer = service.fleet, observer or Observer(service.warn)
    nodes = Nodes(fleet, sources, play)
    checks.check_values(checks.known_variables(PLAYBOOK.parent, sources), nodes.scopes.values())
    before, after = (user_playbooks(moment, nodes.scopes, sources) for moment in ("before", "after"))
    plays = [*before, play, *after]
    engine = Engine(fleet, sources, observer)
    recap = engine.recap
    engine.check(plays)
    if not (force or sources.options.check):
        runs = await nodes.ask(live_runs)
        checks.refuse_live_runs(runs.values)
        refuse_one_machine_twice(nodes.scopes, (await nodes.ask(machine, but=runs.errors)).values)
        silent = {name: error for name, error in runs.errors.items() if isinstance(error, Unreachable)}
        # They are not waited for twice. But a playbook that comes first may be what starts them.
        if silent and not before:
            observer.error(NodesFailed(silent))
            recap.add(nodes.scopes)
            for name, error in silent.items():
                recap.count(name, ["unreachable"])
                recap.unreachable.add(name)
                recap.errors[name] = str(error)
    await drive(engine, plays)
    has = {} if recap.was_interrupted else (await nodes.ask(equipment, but=recap.unreachable)).values
    if remember and len(recap.to_retry()) < len(recap.counts) and not (sources.options.check or recap.was_interrupted):
        loader.remember(service.inventory)
    return BootstrapResult(recap, has)
