"""Running a playbook: its plays in order, each on one batch of nodes after another."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from clusterctl.documents.fields import located
from clusterctl.errors import BadInput, ClusterctlError, Refused
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.patterns import match_hosts
from clusterctl.playbook.execution import schedule
from clusterctl.playbook.execution.batch import Batch
from clusterctl.playbook.execution.interrupt import Interrupt, Stopped
from clusterctl.playbook.execution.node_task import RunContext
from clusterctl.playbook.execution.recap import Recap
from clusterctl.playbook.execution.routes import CONTROLLER, Routes
from clusterctl.playbook.execution.task_runner import TaskRunner
from clusterctl.playbook.execution.variables import PlayState, Variables
from clusterctl.playbook.loading import preflight
from clusterctl.playbook.loading.keywords import value_of
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.loading.value_checks import listed
from clusterctl.playbook.model import Play
from clusterctl.playbook.observer import Observer
from clusterctl.templating.scope import UndefinedVariable
from clusterctl.units import counted

_MAX_WARNINGS = 5

# `Engine.run`, or a wrapper of it that also handles Ctrl-C.
Driver = Callable[["Engine", list[Play]], Awaitable[None]]


@dataclass(frozen=True)
class _Targets:
    nodes: list[Node]
    batches: list[list[Node]]
    is_free: bool
    max_fail_percentage: float


class Engine:
    def __init__(self, fleet: Fleet, sources: Sources, observer: Observer) -> None:
        self.recap = Recap()
        self.interrupt = Interrupt()
        self._inventory = fleet.inventory
        self._sources = sources
        self._observer = observer
        self._variables = variables = Variables(fleet.inventory, sources, fleet.dialer)
        self._context = RunContext(sources.options, Routes(fleet), observer, self.interrupt, variables.node_called)

    def check(self, plays: list[Play]) -> None:
        """Refuses what is sure to go wrong, and warns of what may. No node is touched."""
        if not preflight.has_includes(plays):  # One may bring more tags.
            preflight.check_tags(plays, self._sources.options, self._observer.warn)
        self._allowed()
        sure_to_run = []
        for play in plays:
            targets = self._targets_if_known(play)
            for node in targets.nodes if targets else ():
                self._variables.inventory_variables(node, play.keywords.playbook_folder)
            if targets and targets.nodes:
                sure_to_run.append(play)
        findings = preflight.check(sure_to_run, self._sources)
        if findings.certain:
            raise Refused(findings.certain)
        for error in findings.possible[:_MAX_WARNINGS]:
            self._observer.warn(f"{error.place}: {error.problem}. A node that gets there will fail.")
        if more := len(findings.possible[_MAX_WARNINGS:]):
            self._observer.warn(f"and the same for {counted(more, 'more task')} behind a condition")

    async def run(self, plays: list[Play]) -> None:
        self.check(plays)
        left = list(plays)
        relaying = asyncio.create_task(self._relay_interrupt())
        try:
            while left and await self._run_play(left[0]):
                del left[0]
        except Stopped:
            self.recap.unfinished |= {node.name for node in self._nodes_of(left[0])}
        except asyncio.CancelledError:
            self.recap.unfinished |= {node.name for play in left for node in self._nodes_of(play)}
            raise
        finally:
            self.recap.was_interrupted = self.interrupt.is_set()
            relaying.cancel()
            await self._context.routes.close()
        self.recap.unfinished |= {node.name for play in left[1:] for node in self._nodes_of(play)}

    async def _relay_interrupt(self) -> None:
        await self.interrupt.wait()
        await self._context.routes.cancel()

    async def _run_play(self, play: Play) -> bool:
        """Whether the playbook goes on."""
        targets = self._targets(play)
        if not targets.nodes and not self._sources.options.limit:
            self._observer.warn(f"{play.place}: no node matches '{self._pattern(play)}', so the play is skipped")
        self.recap.add(targets.nodes)
        if targets.is_free and play.schedule["max_fail_percentage"] is not None:
            self._observer.warn(f"{play.place}: the free strategy does not heed max_fail_percentage")
        state = PlayState(play, list(play.roles))
        names = [role.name for role in play.roles]
        state.special = {"ansible_play_name": self._name(play), "role_names": names, "ansible_play_role_names": names}
        for number, nodes in enumerate(targets.batches):
            if not (nodes := [node for node in nodes if not self.recap.is_out(node.name)]):
                continue
            self._observer.play_started(self._name(play), [node.name for node in nodes])
            runner = TaskRunner(self._context, self._variables, state, self.recap, targets.is_free)
            batch = Batch(
                runner, self._sources, targets.nodes, nodes, 100 if targets.is_free else targets.max_fail_percentage
            )
            await batch.run()
            # As in Ansible: what comes later may rest on what has just failed everywhere.
            if all(self.recap.is_out(node.name) for node in nodes):
                self.recap.unfinished |= {node.name for later in targets.batches[number + 1 :] for node in later}
                return False
            if batch.has_ended_the_play:
                break
        return True

    def _allowed(self) -> set[str] | None:
        limit = self._sources.options.limit
        return None if limit is None else {node.name for node in self._inventory.select(limit, (CONTROLLER,))}

    def _name(self, play: Play) -> str:
        try:
            return str(self._variables.play_scope(play).resolve(play.name))
        except ClusterctlError:
            return str(play.name)

    def _pattern(self, play: Play) -> str:
        scope = self._variables.play_scope(play)
        return ",".join(map(str, listed(scope.resolve(play.hosts))))

    def _targets(self, play: Play) -> _Targets:
        scope = self._variables.play_scope(play)
        allowed = self._allowed()
        with located(play.place):
            chosen = {key: value_of(key, written, scope) for key, written in play.schedule.items()}
            pattern, groups, here = self._pattern(play), self._inventory.groups(), ("localhost", "127.0.0.1")
            if self._sources.options.hosts_must_match:
                match_hosts(pattern, groups, here, strict=True)
            names = match_hosts(pattern, groups, here)
            found = dict.fromkeys(filter(None, map(self._variables.node_called, names)))
            nodes = [node for node in found if allowed is None or node.name in allowed]
            return _Targets(
                nodes,
                schedule.batches(schedule.in_order(nodes, chosen["order"] or "inventory"), chosen["serial"] or []),
                str(chosen["strategy"]).endswith("free"),
                schedule.percentage(chosen["max_fail_percentage"] or "100"),
            )

    def _targets_if_known(self, play: Play) -> _Targets | None:
        try:
            return self._targets(play)
        except UndefinedVariable:
            if "hostvars" in str([play.hosts, play.schedule]):
                return None  # An earlier play may set it.
            raise

    def _nodes_of(self, play: Play) -> list[Node]:
        try:
            return self._targets(play).nodes
        except BadInput:
            return []
