"""Finding, before any node is touched, the steps that cannot run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from clusterctl.errors import BadInput, suggest
from clusterctl.playbook.loading.sources import MissingFile, Sources, circle
from clusterctl.playbook.loading.step_reader import StepReader
from clusterctl.playbook.loading.task_reader import INCLUDES
from clusterctl.playbook.loading.value_checks import listed
from clusterctl.playbook.model import Block, Play, Step, Task, is_selected, tasks_in
from clusterctl.playbook.options import Options
from clusterctl.templating.ansible import is_template

_SPECIAL_TAGS = {"all", "always", "never", "tagged", "untagged"}


@dataclass
class Findings:
    certain: list[BadInput] = field(default_factory=list)
    possible: list[BadInput] = field(default_factory=list)  # Behind a condition.


def check(plays: list[Play], sources: Sources) -> Findings:
    findings = Findings()
    for play in plays:
        _PlayCheck(play, sources, findings).run()
    for errors in (findings.certain, findings.possible):
        errors[:] = {str(error): error for error in errors}.values()
    return findings


def check_tags(plays: list[Play], options: Options, warn: Callable[[str], None]) -> None:
    known = {tag for play in plays for task in tasks_in(play.steps) for tag in task.keywords.tags} - _SPECIAL_TAGS
    for tag in sorted(options.tags - known - _SPECIAL_TAGS):
        raise BadInput(f"no task has the tag '{tag}'", suggest(tag, known))
    for tag in sorted(options.skip_tags - known - _SPECIAL_TAGS):
        warn(f"no task has the tag '{tag}'. {suggest(tag, known)}")


def has_includes(plays: list[Play]) -> bool:
    return any(task.module.name in INCLUDES for play in plays for task in tasks_in(play.steps))


class _PlayCheck:
    def __init__(self, play: Play, sources: Sources, findings: Findings) -> None:
        self._play = play
        self._options = sources.options
        self._findings = findings
        self._reader = StepReader(sources, play.vars)
        self._notifying: list[tuple[Task, bool]] = []
        self._followed: set[tuple[str, bool]] = set()
        self._may_have_ended = False
        self._may_have_written_here = False
        self._handlers_are_known = True

    def run(self) -> None:
        self._walk(self._play.steps, is_sure=True, through=())
        self._findings.possible += [handler.refusal for handler in self._play.handlers if handler.refusal]
        handlers = [*self._play.handlers, *self._reader.handlers]
        names = {name for handler in handlers for name in (*handler.handler_names(handler.name), *handler.listen)}
        if self._handlers_are_known and not any(map(is_template, names)):
            for task, is_sure in self._notifying:
                for name in map(str, listed(task.keywords.settings["notify"])):
                    if name not in names and not is_template(name):
                        problem = f"there is no handler called '{name}'"
                        self._report(BadInput(problem, suggest(name, names), task.place), is_sure)

    def _report(self, error: BadInput, is_sure: bool) -> None:
        (self._findings.certain if is_sure else self._findings.possible).append(error)

    def _walk(self, steps: tuple[Step, ...], is_sure: bool, through: tuple[Task, ...]) -> None:
        for step in steps:
            if isinstance(step, Task):
                if is_selected(step.keywords.tags, self._options.tags, self._options.skip_tags):
                    self._task(step, is_sure and not self._may_have_ended and _is_unconditional(step), through)
                continue
            self._walk(step.steps, is_sure, through)
            if isinstance(step, Block):
                self._walk(step.rescue, False, through)
                self._walk(step.always, is_sure, through)

    def _task(self, task: Task, is_sure: bool, through: tuple[Task, ...]) -> None:
        settings = task.keywords.settings
        if task.refusal:
            self._report(task.refusal, is_sure)
        elif task.module.name in INCLUDES:
            self._follow(task, is_sure, through)
        elif task.module.name == "meta":
            action = str(task.arguments.get("action", ""))
            self._may_have_ended |= not action or is_template(action) or action.startswith("end_")
        elif "notify" in settings:
            self._notifying.append((task, is_sure and not task.changed_when))
        is_local = "delegate_to" in settings or "connection" in settings or "localhost" in str(self._play.hosts)
        self._may_have_written_here |= is_local or task.module.name == "fetch"

    def _follow(self, task: Task, is_sure: bool, through: tuple[Task, ...]) -> None:
        arguments = {name: value for name, value in task.arguments.items() if name != "apply"}
        has_more = task.argument_templates or task.keywords.module_defaults.get(task.module.name)
        if has_more or is_template(str(list(arguments.values()))):
            self._handlers_are_known = False
            return
        is_again = any(each.place == task.place and each.arguments == task.arguments for each in through)
        if is_again and is_sure:
            self._report(circle("the includes", task.keywords.files, task.place), is_sure)
        identity = (f"{task.place} {arguments}", is_sure)
        if is_again or identity in self._followed:
            return
        self._followed.add(identity)
        try:
            included = self._reader.included(task, task.module.bind(arguments), {}, "tasks")
        except BadInput as error:
            self._handlers_are_known = False
            if not (isinstance(error, MissingFile) and self._may_have_written_here):
                self._report(error, is_sure)
            return
        self._walk((included,), is_sure, (*through, task))


def _is_unconditional(task: Task) -> bool:
    loop = task.loop
    has_items = not loop or (loop.lookup in (None, "items", "list") and isinstance(loop.items, list) and loop.items)
    return bool(has_items) and all(condition is True for condition in task.keywords.when)
