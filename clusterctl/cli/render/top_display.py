"""One frame of `top`, for a screen of any size."""

import time
from collections.abc import Sequence

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.render import charts, run_display, terminal
from clusterctl.node.run.logs.progress_lines import LOSS
from clusterctl.node.run.metrics import gauges
from clusterctl.node.run.model import rank_sets
from clusterctl.runs.report.overview import NodeNow, Overview
from clusterctl.runs.report.progress import Progress
from clusterctl.runs.status.occupancy import queue_of
from clusterctl.runs.status.view import RunStatus
from clusterctl.units import counted, format_duration

_HOT_DEGREES = 85
_NAME_COLUMNS = 24
_MOST_BLOCKS = 8


def frame(overview: Overview, width: int, height: int | None, scrolled: int = 0) -> list[Text]:
    """With no height, all is shown. Nodes that do not fit get a character each, and a list with the odd ones first."""
    nodes = list(overview.nodes.values())
    runs = _run_lines(overview, width, (height or 10_000) // 3)
    head = [_summary(nodes), Text()]
    if height and len(nodes) + 1 > height - len(head) - len(runs):
        head += [*_map_lines(nodes, width, max(height // 4, 1)), Text()]
        room = max(height - len(head) - len(runs) - 2, 1)
        first = min(scrolled, len(nodes) - room)
        heading, *rows = _node_lines(sorted(nodes, key=_oddness))
        where = f"{first + 1}-{first + room} of {len(nodes)}, the odd ones first. j, k and space scroll; q quits."
        table = [heading, *rows[first : first + room], Text(where, "dim")]
    else:
        table = _node_lines(nodes)
    lines = [*head, *table, *runs][:height]
    for line in lines if height else ():
        line.truncate(width, overflow="ellipsis")
    return lines


def _gauges(now: NodeNow) -> dict[str, float]:
    return {**now.use, **gauges.of_devices(now.devices)}


def _load(now: NodeNow) -> float:
    return _gauges(now).get("accelerator", now.use.get("cpu", 0))


def _is_held(now: NodeNow) -> bool:
    return any(entry["slots"] for entry in now.leases)


def _is_troubled(now: NodeNow) -> bool:
    return bool(now.problem or now.drained or now.device_problem or _gauges(now).get("temperature", 0) >= _HOT_DEGREES)


def _oddness(now: NodeNow) -> tuple[bool, bool, float]:
    """Of those that are leased, the idle ones are what holds a run back. In steps, so that rows do not jump about."""
    return not _is_troubled(now), not _is_held(now), _load(now) // 25


def _summary(nodes: Sequence[NodeNow]) -> Text:
    slots = sum(each.node.slots or len(each.devices) for each in nodes)
    held = sum(len(entry["slots"]) for each in nodes for entry in each.leases)
    parts = [counted(len(nodes), "node"), *([f"{held} of {slots} slots held"] if slots else [])]
    if queue := queue_of({each.node.name: each.leases for each in nodes}):
        parts.append(f"{len(queue)} queued")
    text = Text(f"{time.strftime('%H:%M:%S')}  {', '.join(parts)}", "bold")
    if down := [each.node.name for each in nodes if each.problem]:
        text.append(f", no answer from {nodeset.fold(down)}", "red")
    if drained := [each.node.name for each in nodes if each.drained]:
        text.append(f", {nodeset.fold(drained)} drained", "red")
    return text


def _map_lines(nodes: Sequence[NodeNow], width: int, most_lines: int) -> list[Text]:
    label = min(max(len(each.node.name) for each in nodes), _NAME_COLUMNS) + 1
    across = max((width - label) // 9, 1) * 8
    lines = []
    for first in range(0, len(nodes), across):
        line = Text(nodes[first].node.name[: label - 1].ljust(label), "dim")
        for at, now in enumerate(nodes[first : first + across], start=1):
            mark = "x" if now.problem else "!" if _is_troubled(now) else charts.block(_load(now) / 100)
            line.append(mark, "not dim " + ("bold red" if _is_troubled(now) else "green" if _is_held(now) else ""))
            line.append(" " * (at % 8 == 0))
        lines.append(line)
    return lines[:most_lines]


def _node_lines(nodes: Sequence[NodeNow]) -> list[Text]:
    has_devices = any(each.devices for each in nodes)
    headings = ["NODE", *(["GPU", "MEM", "TEMP"] if has_devices else []), "CPU", "RAM", "IN/OUT", "SLOTS"]
    rows = [_node_cells(now, has_devices) for now in nodes]
    lines = terminal.table_lines(headings, rows)
    for line, now in zip(lines[1:], nodes, strict=True):
        for problem in filter(None, (now.drained and f"drained: {now.drained}", now.problem or now.device_problem)):
            line.append(f"  {' '.join(terminal.printable(problem).split())}", "red")
    return lines


def _node_cells(now: NodeNow, has_devices: bool) -> list[terminal.Cell]:
    read, name = _gauges(now), now.node.name

    def shown(what: str, unit: str = "%") -> str:
        return f"{read[what]:3.0f}{unit}" if what in read else ""

    each = "".join(charts.block((device["use"] or 0) / 100) for device in now.devices[:_MOST_BLOCKS])
    heat = Text(shown("temperature", "C"), "red" if read.get("temperature", 0) >= _HOT_DEGREES else "")
    devices: list[terminal.Cell] = [f"{shown('accelerator')} {each}".rstrip(), shown("accelerator_memory"), heat]
    traffic = "/".join(_bytes(read[way]) for way in ("net_in", "net_out") if way in read)
    holders = (
        f"{rank_sets.written(rank_sets.of(entry['slots']))} {entry['user']}:{entry['run']}"
        for entry in sorted(now.leases, key=lambda entry: entry["slots"])
        if entry["slots"]
    )
    name = name if len(name) <= _NAME_COLUMNS else f"…{name[1 - _NAME_COLUMNS :]}"
    return [name, *(devices if has_devices else []), shown("cpu"), shown("memory"), traffic, ", ".join(holders)]


def _bytes(rate: float) -> str:
    return f"{rate / 1e9:.1f}G" if rate >= 1e9 else f"{rate / 1e6:.0f}M" if rate >= 1e6 else f"{rate / 1e3:.0f}k"


def _run_lines(overview: Overview, width: int, most_lines: int) -> list[Text]:
    if overview.problem or not overview.runs:
        return [Text(), Text(terminal.printable(overview.problem or "You have no runs."), "dim")]
    runs = overview.runs[: max(most_lines - 2, 1)]
    progress = [overview.progress.get(run.id, Progress()) for run in runs]
    rows = list(map(_run_cells, runs, progress))
    lines = terminal.table_lines(["RUN", "STATE", "STEP", "RATE", "LEFT", "LOSS"], rows)
    used = max(line.cell_len for line in lines) + 1
    for line, each in zip(lines[1:], progress, strict=True):
        losses = [point.y for point in charts.points_of(each.curve, LOSS, by_step=False)]
        line.append(" " * (used - line.cell_len) + charts.sparkline(losses, min(max(width - used, 0), 40)), "cyan")
    return [Text(), *lines]


def _run_cells(run: RunStatus, progress: Progress) -> list[terminal.Cell]:
    step = rate = loss = ""
    if segment := progress.latest:
        step = "/".join(str(each) for each in (segment["last"]["step"], segment["total"]) if each is not None)
        if LOSS in segment["latest"]:
            loss = "NaN" if (value := segment["latest"][LOSS]) is None else charts.figure(value)
    if (name := progress.rate_name) and (value := progress.recent(name)) is not None:
        rate = f"{charts.figure(value)} {name.replace('tokens', 'tok')}"
    left = progress.seconds_left if run.state == "running" else None
    return [run.id, run_display.state_text(run), step, rate, "" if left is None else format_duration(left), loss]
