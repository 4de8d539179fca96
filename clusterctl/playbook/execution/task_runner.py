"""Running one task on many nodes at once, and storing the variables that it sets."""

import asyncio
import contextlib
import functools
from dataclasses import dataclass, field
from typing import Any

from clusterctl.errors import ClusterctlError
from clusterctl.inventory.model import Node
from clusterctl.playbook.execution.interrupt import Stopped
from clusterctl.playbook.execution.node_task import NodeTask, RunContext
from clusterctl.playbook.execution.recap import Recap
from clusterctl.playbook.execution.variables import PlayState, Variables
from clusterctl.playbook.loading.keywords import setting
from clusterctl.playbook.model import Task
from clusterctl.playbook.observer import Activity
from clusterctl.playbook.outcome import Outcome
from clusterctl.templating.scope import Scope


@dataclass(frozen=True)
class TaskResults:
    activity: Activity
    outcomes: dict[Node, Outcome]  # After Ctrl-C, some may be missing.
    ran_once: bool
    errors_are_fatal: bool


@dataclass
class TaskRunner:
    context: RunContext
    variables: Variables
    state: PlayState
    recap: Recap
    is_free: bool
    _throttles: dict[Task, asyncio.Semaphore] = field(default_factory=dict)

    def scope(self, node: Node, task: Task) -> Scope:
        return self.variables.scope(node, self.state, task.keywords)

    async def run(self, task: Task, nodes: list[Node]) -> TaskResults:
        title, once, is_fatal, throttle = self._for_all_nodes(task, nodes[0])
        if self.is_free and (once or is_fatal):
            self.context.observer.warn(f"{task.place}: the free strategy heeds neither run_once nor any_errors_fatal")
            once = is_fatal = False
        runners = nodes[:1] if once else nodes
        activity = Activity(title, task, [node.name for node in runners], self.is_free)
        turn = self._throttles.setdefault(task, asyncio.Semaphore(throttle)) if throttle > 0 else None
        outcomes: dict[Node, Outcome] = {}

        async def run_on(node: Node) -> None:
            with contextlib.suppress(Stopped):
                async with turn or contextlib.nullcontext():
                    self.context.interrupt.check()
                    scope_of = functools.partial(self.scope, task=task)
                    outcomes[node] = await NodeTask(self.context, activity, node, scope_of).run()
            self.context.observer.node_finished(activity, node.name)

        self.context.observer.task_started(activity)
        await asyncio.gather(*map(run_on, runners))
        return TaskResults(activity, {node: outcomes[node] for node in runners if node in outcomes}, once, is_fatal)

    def _for_all_nodes(self, task: Task, first: Node) -> tuple[str, bool, bool, int]:
        """As in Ansible, the first node's variables decide these."""
        title, keywords = str(task.name), task.keywords
        try:
            scope = self.scope(first, task)
        except ClusterctlError:
            return title, False, False, 0  # Each node will report it.
        with contextlib.suppress(ClusterctlError):
            title = str(scope.resolve(task.name))
        ends_all = task.module.name == "meta" and task.arguments.get("action") in ("end_play", "end_batch")
        once = setting(keywords, "run_once", scope, False) or (not self.is_free and task.module.name == "pause")
        is_fatal = setting(keywords, "any_errors_fatal", scope, False)
        return title, once or (ends_all and not self.is_free), is_fatal, setting(keywords, "throttle", scope, 0)

    def set_variables(self, task: Task, node: Node, outcome: Outcome) -> None:
        """The variables that the task has set."""
        for item in outcome.successes():
            facts: dict[str, Any] = item.result.get("ansible_facts") or {}
            delegate = item.delegate if item.facts_go_to_delegate else None
            owner = self.variables.node_called(delegate) if delegate else node
            if not facts or not owner:
                continue
            if task.module.name == "include_vars":
                self.variables.include(owner, facts)
            elif task.module.name == "set_fact":
                self.variables.assign(owner, facts)
            else:
                self.variables.add_facts(owner, facts)
        if task.register:
            self.variables.assign(node, {task.register: outcome.result})
