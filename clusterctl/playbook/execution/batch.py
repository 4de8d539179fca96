"""Taking a batch of nodes through a play's steps: blocks, roles, includes and handlers.

With the linear strategy all nodes take each step together. With the free one, each walks the steps by itself.
"""

import asyncio
import contextlib
from collections import defaultdict
from dataclasses import dataclass, replace

from clusterctl.errors import BadInput
from clusterctl.inventory.model import Node
from clusterctl.playbook.execution.handlers import Handlers
from clusterctl.playbook.execution.interrupt import Stopped
from clusterctl.playbook.execution.task_runner import TaskResults, TaskRunner
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.loading.step_reader import StepReader
from clusterctl.playbook.loading.task_reader import INCLUDES
from clusterctl.playbook.model import Block, RoleRun, Step, Task, is_selected
from clusterctl.playbook.outcome import ItemResult, Outcome


@dataclass(frozen=True)
class _Within:
    can_rescue: bool = False
    kind: str = "tasks"  # Or handlers.


class Batch:
    def __init__(
        self,
        runner: TaskRunner,
        sources: Sources,
        play_nodes: list[Node],
        nodes: list[Node],
        max_fail_percentage: float,
    ) -> None:
        self.has_ended_the_play = False
        self._runner = runner
        self._recap = runner.recap
        self._state = runner.state
        self._sources = sources
        self._play_nodes = play_nodes  # All of the play's nodes, in the pattern's order.
        self._nodes = nodes
        self._max_fail_percentage = max_fail_percentage
        self._handlers = Handlers(runner.state.play.handlers)
        self._failing: set[str] = set()  # On their way out to the next rescue or always.
        self._leaving_role: set[str] = set()
        self._ended: set[str] = set()
        self._roles_done: defaultdict[str, set[str]] = defaultdict(set)

    async def run(self) -> None:
        self._update_host_variables()
        groups = [[node] for node in self._nodes] if self._runner.is_free else [self._nodes]

        async def walk(nodes: list[Node]) -> None:
            with contextlib.suppress(Stopped):  # The others must still finish what they are doing.
                await self._steps(self._state.play.steps, nodes, _Within())

        try:
            await asyncio.gather(*map(walk, groups))
        finally:
            for node in self._nodes:
                for name in self._handlers.never_run(node.name):
                    self._recap.unhandled.setdefault(name, []).append(node.name)
        self._recap.failed |= self._failing
        self._runner.context.interrupt.check()

    def _update_host_variables(self) -> None:
        def still_in(nodes: list[Node]) -> list[str]:
            return [node.name for node in nodes if not self._recap.is_out(node.name) and node.name not in self._ended]

        self._state.special |= {
            "ansible_play_hosts_all": [node.name for node in self._play_nodes],
            "ansible_play_hosts": still_in(self._play_nodes),
            "ansible_play_batch": still_in(self._nodes),
            "play_hosts": still_in(self._nodes),
        }

    def _active(self, nodes: list[Node]) -> list[Node]:
        halted = self._failing | self._leaving_role | self._ended | self._recap.unreachable
        return [node for node in nodes if node.name not in halted] if halted else nodes

    async def _steps(self, steps: tuple[Step, ...], nodes: list[Node], within: _Within) -> None:
        options = self._sources.options
        for step in steps:
            if not (nodes := self._active(nodes)):
                return
            if isinstance(step, Block):
                await self._block(step, nodes, within)
            elif isinstance(step, RoleRun):
                await self._role(step, nodes, within)
            elif not step.name:
                await self._flush(nodes, within)
            elif within.kind == "handlers" or is_selected(step.keywords.tags, options.tags, options.skip_tags):
                await self._task(step, nodes, within)

    async def _block(self, block: Block, nodes: list[Node], within: _Within) -> None:
        await self._steps(block.steps, nodes, replace(within, can_rescue=True) if block.rescue else within)
        if block.rescue:
            caught = [node for node in nodes if node.name in self._failing and node.name not in self._recap.failed]
            self._failing -= {node.name for node in caught}
            await self._steps(block.rescue, caught, within)
        if block.always:
            failing = self._failing.intersection(node.name for node in nodes)
            self._failing -= failing
            await self._steps(block.always, nodes, within)
            self._failing |= failing

    async def _role(self, role: RoleRun, nodes: list[Node], within: _Within) -> None:
        def tasks_run(node: Node) -> int:
            return self._recap.counts[node.name]["ok"]

        done = self._roles_done[role.identity]
        before = {node: tasks_run(node) for node in nodes if role.repeats or node.name not in done}
        await self._steps(role.steps, list(before), within)
        self._leaving_role -= {node.name for node in nodes}
        # A role whose tasks were all skipped does not count as run.
        done |= {node.name for node in self._active(list(before)) if tasks_run(node) > before[node]}

    async def _flush(self, nodes: list[Node], within: _Within) -> None:
        for handler in self._handlers.in_order():
            if due := [node for node in self._active(nodes) if self._handlers.take(handler, node.name)]:
                await self._task(handler, due, replace(within, kind="handlers"))

    async def _task(self, task: Task, nodes: list[Node], within: _Within) -> None:
        self._runner.context.interrupt.check()
        done = await self._runner.run(task, nodes)
        included = self._read_includes(task, done, within) if task.module.name in INCLUDES else []
        for node, outcome in done.outcomes.items():
            outcome = self._notify(task, node, outcome)
            done.outcomes[node] = outcome = replace(outcome, is_rescued=within.can_rescue and not outcome.is_refused)
            self._recap.count(node.name, _counts(task, outcome))
            for each in self._nodes if done.ran_once else [node]:
                self._runner.set_variables(task, each, outcome)
        self._drop_failures(task, done, nodes)
        self._runner.context.observer.task_finished(done.activity, {n.name: each for n, each in done.outcomes.items()})
        self._runner.context.interrupt.check()
        if task.module.name == "meta":
            chosen = [node for node, outcome in done.outcomes.items() if outcome.status == "ok"]
            if chosen:
                await self._meta(done.outcomes[chosen[0]].result["action"], nodes if done.ran_once else chosen, within)
        for step, its_nodes in included:
            await self._steps((step,), its_nodes, within)

    def _notify(self, task: Task, node: Node, outcome: Outcome) -> Outcome:
        for item in outcome.successes():
            try:
                for topic in item.notify:
                    self._handlers.notify(topic, node.name, self._runner.scope(node, task))
            except BadInput as error:
                return _refused(outcome, item, error, task)
        return outcome

    def _drop_failures(self, task: Task, done: TaskResults, nodes: list[Node]) -> None:
        failures = {n: each for n, each in done.outcomes.items() if each.status in ("failed", "rescued", "unreachable")}
        for node, outcome in failures.items():
            if outcome.status != "rescued":
                self._recap.errors.setdefault(node.name, f"{done.activity.title}: {outcome.problem}")
            if outcome.status == "unreachable":
                self._recap.unreachable.add(node.name)
            with_it = self._nodes if done.errors_are_fatal else nodes if done.ran_once else [node]
            failed_task = {"name": done.activity.title, "action": task.module.name, "args": task.arguments}
            variables = {"ansible_failed_task": failed_task, "ansible_failed_result": outcome.result}
            for each in with_it if outcome.status != "unreachable" or done.errors_are_fatal or done.ran_once else ():
                self._failing.add(each.name)
                if outcome.status != "rescued":
                    self._recap.failed.add(each.name)
                elif each is node or each not in failures:
                    self._runner.variables.assign(each, variables)
        if failures:
            out = sum(self._recap.is_out(node.name) for node in self._nodes)
            if out * 100 > self._max_fail_percentage * len(self._nodes):
                self._recap.failed |= {node.name for node in self._nodes}
                self._failing |= {node.name for node in self._nodes}
            self._update_host_variables()

    def _read_includes(self, task: Task, done: TaskResults, within: _Within) -> list[tuple[Step, list[Node]]]:
        """Nodes that include the same thing, with the same item, go through it together."""
        groups: defaultdict[tuple[int, str], list[tuple[Node, ItemResult]]] = defaultdict(list)
        for node, outcome in done.outcomes.items():
            for item in outcome.successes():
                position = next(at for at, each in enumerate(outcome.items) if each is item)
                groups[position, repr((item.result["include_args"], item.loop_variables))].append((node, item))
        included = []
        for _, members in sorted(groups.items(), key=lambda group: group[0][0]):
            reader = StepReader(self._sources, self._state.play.vars)
            first = members[0][1]
            try:
                step = reader.included(task, first.result["include_args"], first.loop_variables, within.kind)
            except BadInput as error:
                for node, item in members:
                    done.outcomes[node] = _refused(done.outcomes[node], item, error, task)
                continue
            self._handlers.add(reader.handlers)
            self._state.roles += [role for role in reader.public_roles if role not in self._state.roles]
            included.append((step, [node for node, _ in members]))
        return included

    async def _meta(self, action: str, nodes: list[Node], within: _Within) -> None:
        if action == "flush_handlers" and within.kind == "tasks":
            await self._flush(nodes, within)
        elif action == "clear_facts":
            for node in nodes:
                self._runner.variables.forget_facts(node)
        elif action == "end_role":
            self._leaving_role |= {node.name for node in nodes}
        elif action in ("end_host", "end_batch", "end_play"):
            self._ended |= {node.name for node in (nodes if action == "end_host" else self._nodes)}
            self.has_ended_the_play |= action == "end_play"
            self._update_host_variables()


def _counts(task: Task, outcome: Outcome) -> list[str]:
    if task.module.name == "meta" and outcome.status in ("ok", "skipped"):
        return []
    if task.module.name in INCLUDES and outcome.status == "ok":
        return ["ok"] * len(outcome.successes())
    return outcome.counts()


def _refused(outcome: Outcome, item: ItemResult, error: BadInput, task: Task) -> Outcome:
    error.place = error.place or task.place
    item.result = {"changed": False, "failed": True, "msg": str(error)}
    item.is_refused = True
    return replace(outcome, result=outcome.result | item.result)
