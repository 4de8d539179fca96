"""A finished task in words, with equal results and equal errors folded."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.render.terminal import printable
from clusterctl.playbook.model import Task
from clusterctl.playbook.outcome import HIDDEN, OUTPUT_LINES, SHOWN, ItemResult, Outcome
from clusterctl.units import format_duration

STYLES = {
    "ok": "green",
    "changed": "yellow",
    "failed": "bold red",
    "unreachable": "bold red",
    "ignored": "magenta",
    "rescued": "magenta",
}
_FAILED_BUT = {"ignored": "failed (ignored)", "rescued": "failed (rescued)"}
_LONGEST_OUTPUT_LINE = 1000
_LONGEST_LABEL = 60
_WORTH_MENTIONING_SECONDS = 2


def task_lines(title: str, task: Task, outcomes: dict[str, Outcome], seconds: float, in_full: bool) -> list[Text]:
    by_status, by_detail = defaultdict(list), defaultdict(list)
    for name, outcome in outcomes.items():
        if (status := outcome.status) != "skipped":
            by_status[status].append(name)
            for detail in dict.fromkeys(
                each for item in outcome.items for each in _details(task, item, status, in_full)
            ):
                by_detail[detail].append(name)
    is_slow = seconds >= _WORTH_MENTIONING_SECONDS
    read_only = task.module.traits.read_only or task.changed_when == (False,)
    if not by_status or (read_only and set(by_status) == {"ok"} and not by_detail and not is_slow):
        return []
    statuses = (Text.assemble(f"{nodeset.fold(by_status[s])} ", (s, STYLES[s])) for s in STYLES if s in by_status)
    headline = Text(f"{printable(title)}: ") + Text(", ").join(statuses)
    delegates = {each.delegate for outcome in outcomes.values() for each in outcome.items if not each.is_hidden} - {
        None
    }
    remarks = [f"on {printable(str(each))}" for each in delegates if len(delegates) == 1]
    if remarks := remarks + ([format_duration(seconds)] if is_slow else []):
        headline.append(f" ({', '.join(remarks)})", "dim")
    lines = [headline]
    for (status, text), names in by_detail.items():
        first, *rest = printable(text).splitlines() or [""]
        where = "" if len(names) == len(outcomes) and not status else f"{nodeset.fold(names)}{status and ' '}{status}: "
        if where and first.startswith("--- "):  # A diff keeps its own first line.
            first, rest = "", [first, *rest]
        lines += [Text(f"    {where}{first}".rstrip()), *(Text(f"    {line}") for line in rest)]
    return lines


def _details(task: Task, item: ItemResult, status: str, in_full: bool) -> Iterator[tuple[str, str]]:
    """Each with the status to show before it, if any."""
    result = item.result
    if item.is_hidden and not result.get("unreachable"):
        yield from [(_FAILED_BUT.get(status, status), f"{task.place}: {HIDDEN}")] if item.went_wrong else []
    elif item.went_wrong:
        yield _FAILED_BUT.get(status, status), _failure(task, item, in_full)
    elif SHOWN in result:
        yield "", result[SHOWN]
    elif diff := result.get("diff"):
        yield from (("", text) for each in (diff if isinstance(diff, list) else [diff]) if (text := _diff(each)))


def _failure(task: Task, item: ItemResult, in_full: bool) -> str:
    result, message = item.result, item.message
    if result.get("unreachable"):
        return message
    streams = (str(result.get(stream) or "").strip().splitlines() for stream in ("stdout", "stderr"))
    output = [
        line for lines in streams for line in (lines if in_full else lines[-OUTPUT_LINES:]) if line not in message
    ]
    place = "" if re.match(r"\S+:\d+: ", message) else f"{task.place}: "
    headline, *rest = f"{place}{message}".splitlines()
    if item.label is not None:
        headline += f" (item: {shortened(' '.join(item.label.split()), _LONGEST_LABEL)})"
    return "\n".join([headline, *rest, *(f"  {shortened(line, _LONGEST_OUTPUT_LINE)}" for line in output)])


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def _diff(diff: dict[str, Any]) -> str:
    before, after = (str(diff.get(side) or "").splitlines() for side in ("before", "after"))
    path = str(diff.get("path", ""))
    return "\n".join(difflib.unified_diff(before, after, path, path, lineterm=""))
