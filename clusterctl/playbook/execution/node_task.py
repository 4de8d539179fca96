"""Running one task on one node: its loop, conditions and retries."""

import asyncio
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from clusterctl.errors import BadInput, ClusterctlError, CouldNotRun, NodeError, Unreachable, Unsupported
from clusterctl.inventory.model import Node
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution import background
from clusterctl.playbook.execution.call import Call
from clusterctl.playbook.execution.interrupt import Interrupt
from clusterctl.playbook.execution.loop_batch import LoopBatch, NotYet, Registered, can_batch
from clusterctl.playbook.execution.loops import items_of, loop_variables
from clusterctl.playbook.execution.routes import Route, Routes, refuse_other_facts_modules, route_to
from clusterctl.playbook.loading.keywords import setting, value_of
from clusterctl.playbook.loading.value_checks import listed, mapping
from clusterctl.playbook.model import GATHERING_TASK, Loop, Task
from clusterctl.playbook.module_table import FAMILIES
from clusterctl.playbook.observer import Activity, Observer
from clusterctl.playbook.options import Options
from clusterctl.playbook.outcome import ItemResult, Outcome, completed, of_loop, without_secrets
from clusterctl.templating.ansible import holds
from clusterctl.templating.errors import UnknownName
from clusterctl.templating.scope import OMIT, Scope, UndefinedVariable

# These hold conditions, keywords or a description. The module takes them from `Call.written`.
_UNRENDERED = {"assert": "that", "include_role": "apply", "include_tasks": "apply"}
_TOUCH_NO_NODE = frozenset(FAMILIES["control"].split()) - {"ping"}
_ONLY_WAIT = ("pause", "reboot", "wait_for", "wait_for_connection")


@dataclass(frozen=True)
class RunContext:
    """What all tasks of a run share."""

    options: Options
    routes: Routes
    observer: Observer
    interrupt: Interrupt
    node_called: Callable[[str], Node | None]


class NodeTask:
    def __init__(self, context: RunContext, activity: Activity, node: Node, scope_of: Callable[[Node], Scope]) -> None:
        self._context = context
        self._activity = activity
        self._task: Task = activity.task
        self._node = node
        self._scope_of = scope_of
        self._loop_batch: LoopBatch | None = None

    async def run(self) -> Outcome:
        scope = None
        try:
            scope = self._scope_of(self._node)
            if self._task.loop:
                return await self._run_loop(self._task.loop, scope)
            item = await self._run_item(scope, {})
        except ClusterctlError as error:
            item = self._apply_ignore_keywords(self._failed(ItemResult(), error), scope)
        return Outcome(item.result, [item])

    async def _run_loop(self, loop: Loop, scope: Scope) -> Outcome:
        task = self._task
        try:
            values = items_of(loop, task.module.name, scope)
        except UndefinedVariable:
            if skipped := self._skipped(scope):
                return Outcome(skipped, [ItemResult(skipped)])
            raise
        each = loop_variables(loop, values, scope)
        items = await (self._in_batches(each, scope) if can_batch(task) else self._in_turn(loop, each, scope))
        return Outcome(of_loop(items), items)

    async def _in_turn(self, loop: Loop, per_item: Iterable[dict[str, Any]], scope: Scope) -> list[ItemResult]:
        task = self._task
        items: list[ItemResult] = []
        earlier: dict[str, Any] = {}  # Each item sees what the items before it have set.
        for variables in per_item:
            if items and "pause" in loop.control:
                await self._context.interrupt.sleep(value_of("pause", loop.control["pause"], scope, 0))
            self._context.interrupt.check()
            items.append(item := await self._run_item(scope.with_variables(earlier | variables), variables))
            if task.module.name == "set_fact" and not item.went_wrong:
                earlier = earlier | item.result.get("ansible_facts", {})
            if task.register:
                earlier = earlier | {task.register: item.result}
            if _ends_loop(item):
                break
            after = scope.with_variables(earlier | variables)
            if loop.break_when and all(holds(condition, after) for condition in loop.break_when):
                break
        return items

    async def _in_batches(self, per_item: Iterable[dict[str, Any]], scope: Scope) -> list[ItemResult]:
        self._loop_batch = loop_batch = LoopBatch()
        register = self._task.register

        async def run_item(variables: dict[str, Any], before: asyncio.Task[ItemResult] | None) -> ItemResult:
            own = scope.with_variables(Registered(register, before)) if register and before else scope
            try:
                return await self._run_item(own.with_variables(variables), variables)
            except NotYet:
                await loop_batch.flush()
                return await self._run_item(own.with_variables(variables), variables)

        items: list[ItemResult] = []

        def take_results() -> bool:
            """Whether the loop goes on."""
            for finished in itertools.takewhile(asyncio.Task.done, loop_batch.items[len(items) :]):
                items.append(finished.result())
                if _ends_loop(items[-1]):
                    return False
            return True

        try:
            for variables in per_item:
                self._context.interrupt.check()
                await loop_batch.add(run_item(variables, loop_batch.items[-1] if loop_batch.items else None))
                if (last := loop_batch.items[-1]).done() and _ends_loop(last.result()):
                    break
                if not take_results():
                    return items
            await loop_batch.flush()
            take_results()
            return items
        finally:
            loop_batch.cancel()

    def _skipped(self, scope: Scope) -> Result | None:
        for condition in self._task.keywords.when:
            if not holds(condition, scope):
                spelled = condition if isinstance(condition, bool) else str(condition)
                reason = {"skip_reason": "Conditional result was False", "false_condition": spelled}
                return {"changed": False, "skipped": True, **reason}
        return None

    async def _run_item(self, scope: Scope, variables: dict[str, Any]) -> ItemResult:
        task, keywords = self._task, self._task.keywords
        item = ItemResult(loop_variables=variables)
        try:
            if skipped := self._skipped(scope):
                item.result = skipped
                return item
            if task.refusal:
                raise Unsupported(task.refusal.problem, task.refusal.fix, task.refusal.place)
            if task.loop:
                own = variables[variables["ansible_loop_var"]]
                item.label = str(value_of("label", task.loop.control.get("label"), scope, own))
            item.is_hidden = setting(keywords, "no_log", scope, False)
            item.delegate = setting(keywords, "delegate_to", scope)
            if item.delegate == "":
                raise BadInput("'delegate_to' is empty", "To run on the node itself, give 'omit'.")
            item.facts_go_to_delegate = setting(keywords, "delegate_facts", scope, False)
            item.result = await self._with_retries(item, scope)
            if item.result.get("changed"):
                item.notify = tuple(map(str, listed(setting(keywords, "notify", scope))))
        except ClusterctlError as error:
            self._failed(item, error)
        return self._apply_ignore_keywords(item, scope)

    def _failed(self, item: ItemResult, error: ClusterctlError) -> ItemResult:
        if not isinstance(error, NodeError):
            error.place = error.place or self._task.place
        item.is_refused = isinstance(error, Unsupported | UnknownName)
        kind = "unreachable" if isinstance(error, Unreachable) else "failed"
        item.result = {"changed": False, **item.result, kind: True, "msg": str(error)}
        return item

    def _apply_ignore_keywords(self, item: ItemResult, scope: Scope | None) -> ItemResult:
        keywords = self._task.keywords
        if item.went_wrong and not item.is_refused:
            item.is_hidden = "no_log" in keywords.settings  # Until that is known to be false.
            try:
                if scope is not None:
                    item.is_hidden = setting(keywords, "no_log", scope, False)
                    ignoring = "ignore_unreachable" if item.result.get("unreachable") else "ignore_errors"
                    item.is_ignored = setting(keywords, ignoring, scope, False)
            except BadInput as error:
                item.result["msg"] = f"{item.result.get('msg', '')}\n{error}"
        return item

    async def _with_retries(self, item: ItemResult, scope: Scope) -> Result:
        task, retry = self._task, self._task.retry
        retries = max(value_of("retries", retry.retries, scope, 3), 0) if retry else 0
        for number in range(1, retries + 2):
            item.result = result = completed(await self._call_module(item, scope))
            if retries:
                result["attempts"] = number
            after = scope.with_variables({task.register: result}) if task.register else scope
            for key, conditions in (("changed", task.changed_when), ("failed", task.failed_when)):
                if conditions and not result.get("skipped"):
                    result[key] = all(holds(condition, after) for condition in conditions)
            if task.failed_when and not result.get("skipped"):
                result["failed_when_result"] = result["failed"]
            if not retry or not retries:
                return result
            if all(holds(condition, after) for condition in retry.until) if retry.until else not result["failed"]:
                return result
            if number <= retries:
                self._report("retries", f"try {number} of {retries + 1} did not do")
                await self._context.interrupt.sleep(max(value_of("delay", retry.delay, scope, 5), 0))
        problem = f"gave up after {retries + 1} tries" + (f": {result['msg']}" if result.get("msg") else "")
        return result | {"failed": True, "attempts": retries, "msg": problem}

    def _arguments(self, scope: Scope) -> dict[str, Any]:
        task, module = self._task, self._task.module
        unrendered = _UNRENDERED.get(module.name)
        defaults = task.keywords.module_defaults.get(module.name, {})
        layers = [scope.resolve({name: value for name, value in defaults.items() if name not in task.arguments})]
        layers += [mapping(scope.resolve(template), template.place) for template in task.argument_templates]
        layers.append(scope.resolve({name: value for name, value in task.arguments.items() if name != unrendered}))
        if unrendered in task.arguments:
            layers.append({unrendered: task.arguments[str(unrendered)]})
        arguments: dict[str, Any] = {}
        for layer in layers:
            module.check_names(layer, lambda name: task.place)
            arguments |= module.bind(layer)
        module.check_complete(arguments)
        return arguments

    async def _call_module(self, item: ItemResult, scope: Scope) -> Result:
        task, module, context = self._task, self._task.module, self._context
        arguments = self._arguments(scope)
        check = setting(task.keywords, "check_mode", scope, context.options.check)
        if check and not module.traits.check:
            return {"skipped": True, "msg": f"{module.name} cannot run in check mode"}
        secrets = [str(arguments[name]) for name in module.traits.secrets if arguments.get(name)]
        settings = {
            "check": check,
            "diff": setting(task.keywords, "diff", scope, context.options.diff),
            "environment": {} if module.name in _TOUCH_NO_NODE else _environment(task, scope),
            "watch": "nothing" if item.is_hidden or secrets else context.observer.watches,
        }
        call = Call(
            scope=scope,
            place=task.place,
            folders=task.keywords.folders,
            written=task.arguments,
            settings=settings,
            routes=context.routes,
            find_route=lambda: self._route(item, scope),
            report=lambda kind, text: None if item.is_hidden else self._report(kind, without_secrets(text, secrets)),
            ask=context.observer.ask,
            loop_batch=self._loop_batch,
        )
        if module.name == "shell" and not arguments.get("executable"):
            arguments["executable"] = call.route.shell
        if module.name == "setup" and task.name == GATHERING_TASK:
            refuse_other_facts_modules(scope)
        if module.name == "package" and arguments.get("use", "auto") == "auto":
            arguments["use"] = str(scope.get("ansible_package_use") or "auto")
        seconds = setting(task.keywords, "timeout", scope) or None
        try:
            async with asyncio.timeout(seconds):
                work = self._perform(call, arguments)
                result = await (context.interrupt.unless_set(work) if module.name in _ONLY_WAIT else work)
        except TimeoutError:
            raise CouldNotRun(f"did not end within its timeout of {seconds} s, and may still be running") from None
        except (CouldNotRun, Unreachable, Unsupported, UnknownName):
            raise
        except ClusterctlError as error:
            result = {"failed": True, "msg": str(error)}
        return dict(without_secrets(result, secrets)) if secrets else result

    async def _perform(self, call: Call, arguments: dict[str, Any]) -> Result:
        task, function = self._task, self._task.module.function
        if task.module.runs_on_controller:
            return dict(await function(call, **arguments))
        limit = value_of("async", task.time_limit, call.scope, 0)
        if limit <= 0:
            return await call.last_on_node(function, **arguments)
        waits = value_of("poll", task.poll, call.scope, 15) > 0
        started = await background.start(call, function, arguments, limit, waits)
        if not waits or started.get("failed"):
            return started
        return await self._context.interrupt.unless_set(background.await_end(call, started["ansible_job_id"], limit))

    def _route(self, item: ItemResult, scope: Scope) -> Route:
        node = self._node
        if item.delegate:
            if not (delegate := self._context.node_called(item.delegate)):
                raise Unsupported(f"cannot delegate to '{item.delegate}'", "Add it to the inventory.")
            node = delegate
        return route_to(node, self._task.keywords, scope, self._scope_of(node) if item.delegate else scope)

    def _report(self, kind: str, text: str) -> None:
        self._context.observer.node_reported(self._activity, self._node.name, kind, text)


def _ends_loop(item: ItemResult) -> bool:
    return item.is_refused or (bool(item.result.get("unreachable")) and not item.is_ignored)


def _environment(task: Task, scope: Scope) -> dict[str, str]:
    environment: dict[str, str] = {}
    for written in task.keywords.environment:
        try:
            layer = scope.resolve(written)
        except UndefinedVariable:
            if task.module.name == "setup":
                continue  # A play's environment is often made from the facts that are about to be gathered.
            raise
        for each in listed(None if layer is OMIT else layer):
            if not isinstance(each, dict):
                raise BadInput("'environment' must be a mapping")
            environment |= {str(name): str(value) for name, value in each.items()}
    return environment
