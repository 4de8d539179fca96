"""Running plays: each task on all nodes at once, then the next task."""

import asyncio
import functools
from dataclasses import dataclass, field
from typing import Any, Protocol

from clusterctl.documents.fields import located
from clusterctl.errors import BadInput, ClusterctlError, suggest
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.playbook.execution import Executor, flag
from clusterctl.playbook.model import Play, Task, is_selected
from clusterctl.playbook.outcome import COUNTS, Outcome
from clusterctl.playbook.variables import Variables

_SPECIAL_TAGS = {"all", "always", "never", "tagged", "untagged"}


@dataclass(frozen=True)
class Options:
    limit: str | None = None
    check: bool = False
    diff: bool = False
    tags: frozenset[str] = frozenset()
    skip_tags: frozenset[str] = frozenset()
    variables: dict[str, Any] = field(default_factory=dict)


class Observer(Protocol):
    def task_started(self, title: str, nodes: list[str]) -> None: ...
    def node_finished(self, node: str) -> None: ...
    def task_finished(self, title: str, task: Task, outcomes: dict[str, Outcome]) -> None: ...


class Engine:
    def __init__(self, fleet: Fleet, options: Options, observer: Observer) -> None:
        self._inventory = fleet.inventory
        self._options = options
        self._observer = observer
        self._executor = Executor(fleet, options.check, options.diff)
        self._variables = Variables(fleet.inventory, options.variables, options.check, fleet.dialer.host_keys)
        self._counts: dict[str, dict[str, int]] = {}
        self._out: set[str] = set()
        self._notified: dict[str, set[str]] = {}

    async def run(self, plays: list[Play]) -> dict[str, dict[str, int]]:
        """Returns each node's counts."""
        known_tags = _SPECIAL_TAGS.union(*(play.tags() for play in plays))
        for tag in (self._options.tags | self._options.skip_tags) - known_tags:
            raise BadInput(f"no task has the tag '{tag}'", suggest(tag, known_tags - _SPECIAL_TAGS))
        casts = [self._nodes_of(play) for play in plays]
        try:
            for play, nodes in zip(plays, casts, strict=True):
                already_out = len(self._out)
                await self._run_play(play, nodes)
                if nodes and len(self._out) - already_out == len(nodes):
                    break  # As in Ansible: the later plays may rest on the one that failed everywhere.
        finally:
            await self._executor.close()
        return self._counts

    def _nodes_of(self, play: Play) -> list[Node]:
        allowed = {node.name for node in self._inventory.select(self._options.limit)}
        with located(play.place):
            return [node for node in self._inventory.select(play.hosts) if node.name in allowed]

    async def _run_play(self, play: Play, nodes: list[Node]) -> None:
        for node in nodes:
            self._counts.setdefault(node.name, dict.fromkeys(COUNTS, 0))
        for section in play.sections:
            for task in section:
                if is_selected(task.keywords.tags, self._options.tags, self._options.skip_tags):
                    await self._run_task(play, task, nodes, nodes)
            for handler in play.handlers:
                notified = self._notified.pop(handler.name, set())
                await self._run_task(play, handler, [node for node in nodes if node.name in notified], nodes)

    async def _run_task(self, play: Play, task: Task, targets: list[Node], cast: list[Node]) -> None:
        targets = [node for node in targets if node.name not in self._out]
        if not targets:
            return
        active = [node.name for node in cast if node.name not in self._out]
        scope_for = functools.partial(self._variables.scope, play=play, task=task, active=active)
        first_scope = scope_for(targets[0], local={})
        runners = targets[:1] if flag("run_once", task.keywords.run_once, first_scope) else targets
        try:
            title = str(first_scope.resolve(task.name))
        except ClusterctlError:
            title = str(task.name)

        async def run_on(node: Node) -> Outcome:
            outcome = await self._executor.execute(task, node, lambda local: scope_for(node, local=local))
            self._observer.node_finished(node.name)
            return outcome

        names = [node.name for node in runners]
        self._observer.task_started(title, names)
        outcomes = dict(zip(names, await asyncio.gather(*map(run_on, runners)), strict=True))
        for name, outcome in outcomes.items():
            for count in outcome.counts():
                self._counts[name][count] += 1
            if outcome.status == "changed":
                for handler in task.notify:
                    self._notified.setdefault(handler, set()).add(name)
        for node in targets:
            # With run_once, the one result holds for all.
            self._absorb(task, node, outcomes.get(node.name) or outcomes[names[0]])
        self._observer.task_finished(title, task, outcomes)

    def _absorb(self, task: Task, node: Node, outcome: Outcome) -> None:
        if outcome.ends_the_node:
            self._out.add(node.name)
        if task.module.name != "set_fact" and "ansible_facts" in outcome.result:
            self._variables.learn_facts(node, outcome.result.get("ansible_facts", {}))
        self._variables.assign(node, outcome.facts | ({task.register: outcome.result} if task.register else {}))
