"""The engine's progress events."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from clusterctl.errors import ClusterctlError
from clusterctl.playbook.model import Task
from clusterctl.playbook.outcome import Outcome


@dataclass(eq=False)
class Activity:
    """A task under way: on all of its nodes, or with the free strategy on one."""

    title: str
    task: Task
    nodes: list[str]
    is_free: bool = False
    began: float = field(default_factory=time.monotonic)


class Observer:
    """This one shows no progress. It passes each warning on once."""

    watches = "nothing"  # Of a running task's output: nothing, the last line, or all.

    def __init__(self, warn: Callable[[str], None] = lambda message: None) -> None:
        self.warn = functools.cache(warn)

    def play_started(self, name: str, nodes: list[str]) -> None: ...
    def task_started(self, activity: Activity) -> None: ...
    def node_reported(self, activity: Activity, node: str, kind: str, text: str) -> None:
        """`kind`: a program `prints`, or the task `waits` for something, `retries`, or makes `progress`."""

    def node_finished(self, activity: Activity, node: str) -> None: ...

    def task_finished(self, activity: Activity, outcomes: dict[str, Outcome]) -> None:
        for item in (each for outcome in outcomes.values() for each in outcome.items if not each.is_hidden):
            for warning in item.result.get("warnings") or ():
                self.warn(f"{activity.task.place}: {warning}")

    def error(self, error: ClusterctlError) -> None:
        """Of nodes that drop out before the first task. The recap has it too."""

    async def ask(self, prompt: str, echo: bool) -> str | None:
        """None if there is nobody to ask."""
        return None
