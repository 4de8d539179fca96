"""A finished task in words, with equal results and equal errors folded."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.terminal import printable
from clusterctl.playbook.model import Task
from clusterctl.playbook.outcome import HIDDEN, SHOWN, Attempt, Outcome
from clusterctl.units import format_duration

STYLES = {
    "ok": "green",
    "changed": "yellow",
    "failed": "bold red",
    "unreachable": "bold red",
    "ignored": "magenta",
    "rescued": "magenta",
}
_OUTPUT_LINES = 12
_LONGEST_OUTPUT_LINE = 1000
_LONGEST_LABEL = 60
_WORTH_MENTIONING_SECONDS = 2


def task_lines(title: str, task: Task, outcomes: dict[str, Outcome], seconds: float) -> list[Text]:
    by_status, by_detail = defaultdict(list), defaultdict(list)
    for name, outcome in outcomes.items():
        if (status := outcome.status) != "skipped":
            by_status[status].append(name)
            for detail in dict.fromkeys(
                each for attempt in outcome.attempts for each in _details(task, attempt, status)
            ):
                by_detail[detail].append(name)
    is_slow = seconds >= _WORTH_MENTIONING_SECONDS
    only_looks = task.module.traits.only_looks or task.changed_when == (False,)
    if not by_status or (only_looks and set(by_status) == {"ok"} and not by_detail and not is_slow):
        return []
    statuses = (Text.assemble(f"{nodeset.fold(by_status[s])} ", (s, STYLES[s])) for s in STYLES if s in by_status)
    headline = Text(f"{printable(title)}: ") + Text(", ").join(statuses)
    delegates = {attempt.delegate for outcome in outcomes.values() for attempt in outcome.attempts} - {None}
    remarks = [f"on {printable(str(each))}" for each in delegates if len(delegates) == 1]
    if remarks := remarks + ([format_duration(seconds)] if is_slow else []):
        headline.append(f" ({', '.join(remarks)})", "dim")
    lines = [headline]
    for (status, text), names in by_detail.items():
        first, *rest = printable(text).splitlines() or [""]
        where = "" if len(names) == len(outcomes) and not status else f"{nodeset.fold(names)}{status and ' '}{status}: "
        lines += [Text(f"    {where}{first}"), *(Text(f"    {line}") for line in rest)]
    return lines


def _details(task: Task, attempt: Attempt, status: str) -> Iterator[tuple[str, str]]:
    """Each with the status to show before it, if any."""
    result = attempt.result
    if attempt.is_hidden and not result.get("unreachable"):
        yield from [(status, f"{task.place}: {HIDDEN}")] if attempt.went_wrong else []
    elif attempt.went_wrong:
        yield status, _failure(task, attempt)
    elif SHOWN in result:
        yield "", result[SHOWN]
    elif diff := result.get("diff"):
        yield from (("", text) for each in (diff if isinstance(diff, list) else [diff]) if (text := _diff(each)))


def _failure(task: Task, attempt: Attempt) -> str:
    result = attempt.result
    message = str(result.get("msg") or "its failed_when holds")
    if result.get("unreachable"):
        return message
    output = str(result.get("stderr") or result.get("stdout") or "").strip().splitlines()[-_OUTPUT_LINES:]
    place = "" if message.startswith(f"{task.place.file}:") else f"{task.place}: "
    headline, *rest = f"{place}{message}".splitlines()
    if attempt.label is not None:
        headline += f" (item: {_shortened(' '.join(attempt.label.split()), _LONGEST_LABEL)})"
    return "\n".join([headline, *rest, *(f"  {_shortened(line, _LONGEST_OUTPUT_LINE)}" for line in output)])


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def _diff(diff: dict[str, Any]) -> str:
    before, after = (str(diff.get(side) or "").splitlines() for side in ("before", "after"))
    path = str(diff.get("path", ""))
    return "\n".join(difflib.unified_diff(before, after, path, path, lineterm=""))
