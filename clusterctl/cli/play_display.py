"""A playbook's progress: a line for each finished task and, on a terminal, what each node is doing now."""

import difflib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli import terminal
from clusterctl.playbook.model import Task
from clusterctl.playbook.outcome import COUNTS, SHOWN, Outcome
from clusterctl.units import format_duration

_STYLES = {
    "ok": "green",
    "changed": "yellow",
    "failed": "bold red",
    "unreachable": "bold red",
    "ignored": "magenta",
}
_MAX_NODE_ROWS = 12
_OUTPUT_LINES = 12


class PlayDisplay:
    def __init__(self) -> None:
        self._title = ""
        self._since = time.monotonic()
        self._busy: dict[str, bool] = {}
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(console=terminal.err, get_renderable=self._now, transient=True, refresh_per_second=8)

    def __enter__(self) -> Self:
        if terminal.err.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def task_started(self, title: str, nodes: list[str]) -> None:
        self._title, self._since, self._busy = (
            terminal.printable(title),
            time.monotonic(),
            dict.fromkeys(nodes, True),
        )

    def node_finished(self, node: str) -> None:
        self._busy[node] = False

    def _now(self) -> Group:
        rows = list(self._busy.items())
        if len(rows) > _MAX_NODE_ROWS:
            rows = [(nodeset.fold(name for name, busy in rows if busy == state), state) for state in (True, False)]
        width = max((len(names) for names, _ in rows), default=0)
        frame = self._spinner.render(time.monotonic())
        assert isinstance(frame, Text)
        elapsed = format_duration(time.monotonic() - self._since)
        lines = [
            Text.assemble(frame, f" {names:{width}}  {self._title} ", (elapsed, "dim"))
            if busy
            else Text(f"  {names:{width}}  waiting for the others", "dim")
            for names, busy in rows
            if names
        ]
        for line in lines:
            line.truncate(terminal.err.width, overflow="ellipsis")
        return Group(*lines)

    def task_finished(self, title: str, task: Task, outcomes: dict[str, Outcome]) -> None:
        self._busy = {}
        by_status, by_detail = defaultdict(list), defaultdict(list)
        for name, outcome in outcomes.items():
            if outcome.status != "skipped":
                by_status[outcome.status].append(name)
                for detail in dict.fromkeys(filter(None, _details(outcome))):
                    by_detail[detail].append(name)
        if not by_status or (_only_looks(task) and set(by_status) == {"ok"} and not by_detail):
            return
        line = Text(f"{terminal.printable(title)}:")
        for status, names in by_status.items():
            where = "this machine" if task.keywords.delegate_to == "localhost" else nodeset.fold(names)
            line += Text.assemble(" ", (status, _STYLES[status]), f" {where}")
        if (seconds := time.monotonic() - self._since) >= 2:
            line.append(f" ({format_duration(seconds)})", "dim")
        if "failed" in by_status:
            line.append(f" at {task.place}", "dim")
        terminal.err.print(line)
        for detail, names in by_detail.items():
            where = "" if len(names) == len(outcomes) else f"{nodeset.fold(names)}: "
            terminal.say("\n".join(f"    {text}" for text in f"{where}{detail}".splitlines()))


def _details(outcome: Outcome) -> Iterator[str]:
    for part in outcome.parts():
        if part.get("failed") or part.get("unreachable"):
            output = (part.get("stderr") or part.get("stdout") or "").strip().splitlines()[-_OUTPUT_LINES:]
            yield "\n  ".join([part.get("msg") or "its failed_when holds", *output])
        elif SHOWN in part:
            yield part[SHOWN]
        elif diff := part.get("diff"):
            before, after = (diff[side].splitlines() for side in ("before", "after"))
            yield "\n".join(difflib.unified_diff(before, after, diff["path"], diff["path"], lineterm=""))


def _only_looks(task: Task) -> bool:
    return task.module.traits.only_looks or task.changed_when == (False,)


def print_recap(counts: dict[str, dict[str, int]]) -> None:
    names = defaultdict(list)
    for name, numbers in counts.items():
        names[tuple(numbers[count] for count in COUNTS)].append(name)
    terminal.print_table(
        ("NODES", *map(str.upper, COUNTS)),
        (
            (
                nodeset.fold(each),
                *(Text(str(n), _STYLES.get(kind, "") if n else "dim") for kind, n in zip(COUNTS, numbers, strict=True)),
            )
            for numbers, each in names.items()
        ),
    )
