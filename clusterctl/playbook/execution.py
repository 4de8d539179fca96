"""Running one task on one node."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

from clusterctl.errors import BadInput, ClusterctlError, NodeError, Unreachable, suggest
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.modules.task import Result
from clusterctl.playbook.call import Call
from clusterctl.playbook.conversion import convert
from clusterctl.playbook.model import Task
from clusterctl.playbook.outcome import Outcome, completed, of_loop
from clusterctl.session.agent import Agent
from clusterctl.session.local import start_local_agent
from clusterctl.templating.ansible import holds
from clusterctl.templating.scope import Scope, UndefinedVariable

ScopeWith = Callable[[dict[str, Any]], Scope]
_CONTROLLER = ("localhost", "127.0.0.1")
_SKIPPED = {"changed": False, "skipped": True}


def flag(keyword: str, value: Any, scope: Scope) -> bool:
    try:
        return bool(convert(scope.resolve(value), bool))
    except ValueError as expected:
        raise BadInput(f"'{keyword}' must be {expected}", place=getattr(value, "place", None)) from None


class Executor:
    def __init__(self, fleet: Fleet, check: bool, diff: bool) -> None:
        self._fleet = fleet
        self._check = check
        self._diff = diff
        self._nodes = {node.name: node for node in fleet.inventory.nodes}
        self._local: asyncio.Task[Agent] | None = None

    async def close(self) -> None:
        if self._local:
            await (await self._local).close()

    async def execute(self, task: Task, node: Node, scope_with: ScopeWith) -> Outcome:
        keywords = task.keywords
        ignore_errors, no_log = False, keywords.no_log is not False
        facts: dict[str, Any] = {}
        try:
            scope = scope_with({})
            ignore_errors = flag("ignore_errors", keywords.ignore_errors, scope)
            no_log = flag("no_log", keywords.no_log, scope)
            results = []
            for local in self._iterations(task, scope):
                # Each item sees what the items before it have set.
                result = await self._once(task, node, scope_with, facts | local)
                results.append(result | local)
                if task.module.name == "set_fact" and not result.get("failed"):
                    facts |= result.get("ansible_facts", {})
            result = results[0] if task.loop is None else of_loop(results)
        except Unreachable as error:
            result = {"unreachable": True, "msg": str(error)}
        except ClusterctlError as error:
            result = _failure(task, error)
        return Outcome(result, ignore_errors, no_log, facts)

    def _iterations(self, task: Task, scope: Scope) -> list[dict[str, Any]]:
        if task.loop is None:
            return [{}]
        try:
            items = scope.resolve(task.loop)
        except UndefinedVariable:
            if all(holds(condition, scope) for condition in task.keywords.when):
                raise
            return []
        if not isinstance(items, list):
            raise BadInput(f"'loop' needs a list, and got a {type(items).__name__}")
        return [{"item": item, "ansible_loop_var": "item"} for item in items]

    async def _once(self, task: Task, node: Node, scope_with: ScopeWith, local: dict[str, Any]) -> Result:
        try:
            scope = scope_with(local)
            for condition in task.keywords.when:
                if not holds(condition, scope):
                    return _SKIPPED | {"skip_reason": "Conditional result was False", "false_condition": condition}
            result = completed(await self._call_module(task, node, scope))
            for key, conditions in (("changed", task.changed_when), ("failed", task.failed_when)):
                if conditions and not result.get("skipped"):
                    scope = scope_with(local | ({task.register: result} if task.register else {}))
                    result[key] = all(holds(condition, scope) for condition in conditions)
        except Unreachable:
            raise
        except ClusterctlError as error:
            return _failure(task, error)
        return result

    async def _call_module(self, task: Task, node: Node, scope: Scope) -> Result:
        keywords = task.keywords
        environment: dict[str, str] = {}
        for layer in map(scope.resolve, keywords.environment):
            if not isinstance(layer, dict):
                raise BadInput("'environment' must be a mapping")
            environment |= {str(name): str(value) for name, value in layer.items()}
        check = self._check if keywords.check_mode is None else flag("check_mode", keywords.check_mode, scope)
        if check and not task.module.traits.check:
            return {"skipped": True}
        call = Call(
            scope=scope,
            place=task.place,
            folders=keywords.folders,
            written=task.arguments,
            settings={"check": check, "diff": self._diff, "environment": environment},
            agent=functools.partial(self._agent, task, node, scope),
        )
        arguments = task.module.bind(scope.resolve(task.arguments))
        if task.module.runs_on_controller:
            result: Result = await task.module.function(call, **arguments)
            return result
        return await call.on_node(task.module.function, **arguments)

    async def _agent(self, task: Task, node: Node, scope: Scope) -> Agent:
        keywords = task.keywords
        become = flag("become", keywords.become, scope)
        if keywords.delegate_to is not None:
            name = str(scope.resolve(keywords.delegate_to))
            if name in _CONTROLLER and (name == "localhost" or name not in self._nodes):
                if become:
                    raise BadInput("'become' is not supported on localhost", "Give the task 'become: false'.")
                self._local = self._local or asyncio.create_task(start_local_agent())
                return await self._local
            if name not in self._nodes:
                raise BadInput(f"cannot delegate to '{name}', which is not a node", suggest(name, self._nodes))
            node = self._nodes[name]
        session = await self._fleet.session(node)
        return await session.as_user(str(scope.resolve(keywords.become_user))) if become else session.agent


def _failure(task: Task, error: ClusterctlError) -> Result:
    if not isinstance(error, NodeError):
        error.place = error.place or task.place
    return {"changed": False, "failed": True, "msg": str(error)}
