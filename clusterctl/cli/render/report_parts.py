"""The words and figures of a report, which the terminal and the page both show."""

from collections.abc import Callable
from typing import NamedTuple

from clusterctl.cli.render import charts
from clusterctl.cli.render.charts import Point
from clusterctl.node.run.logs.progress_lines import LOSS
from clusterctl.runs.report.goodput import MEANINGS
from clusterctl.runs.report.summary import RunSummary
from clusterctl.runs.status import describe
from clusterctl.units import format_duration, format_size

NO_STEPS = "The log shows no steps. A job's 'progress' can say how to read them."


def _percent(value: float) -> str:
    return f"{value:.0f}%"


RESOURCES: dict[str, tuple[str, Callable[[float], str]]] = {
    "accelerator": ("GPU", _percent),
    "accelerator_memory": ("GPU MEM", _percent),
    "temperature": ("TEMP", lambda value: f"{value:.0f}C"),
    "cpu": ("CPU", _percent),
    "memory": ("RAM", _percent),
    "net_in": ("IN/s", format_size),
    "net_out": ("OUT/s", format_size),
}


class Curve(NamedTuple):
    title: str
    points: list[Point]
    left: str
    right: str


def headline(summary: RunSummary) -> str:
    run, share = summary.run, summary.goodput
    parts = [run.state, describe.size_text(run), format_duration(summary.end - run.spec["created"])]
    parts += [f"{run.attempt} attempts"] * (run.attempt > 1) + ([] if share is None else [f"goodput {share:.1%}"])
    return ", ".join(parts)


def timeline_rows(summary: RunSummary) -> list[list[str]]:
    created = summary.run.spec["created"]
    return [
        [describe.local_time(time), f"+{format_duration(time - created)}", event, " ".join(detail.split())]
        for time, event, detail in summary.timeline
    ]


def time_rows(summary: RunSummary) -> list[list[str]]:
    total = sum(summary.seconds.values())
    return [
        [use, f"{spent:.1f}s" if spent < 60 else format_duration(spent), f"{spent / total:.1%}", MEANINGS[use]]
        for use, spent in summary.seconds.items()
    ]


def curves(summary: RunSummary) -> list[Curve]:
    rows, found = summary.progress.curve, []
    by_step = charts.is_by_step(rows)
    for name in filter(None, (LOSS, summary.progress.rate_name)):
        if len(points := charts.points_of(rows, name, by_step, summary.run.spec["created"])) > 1:
            left, right = (f"step {x:.0f}" if by_step else format_duration(x) for x in charts.Bounds.of(points)[:2])
            nans = sum(row["values"][name]["nans"] for row in rows if name in row["values"])
            found.append(Curve(f"{name}, {nans} times NaN" if nans else name, points, left, right))
    return found


def resource_table(summary: RunSummary) -> tuple[list[str], list[list[str]]]:
    """The mean, and of what can run out or overheat the peak."""
    resources = summary.resources
    shown = [what for what in RESOURCES if any(what in each for each in resources.values())]
    peaks = ("accelerator_memory", "temperature", "memory")

    def cell(node: str, what: str) -> str:
        spread = resources[node].get(what)
        return RESOURCES[what][1](spread["high"] if what in peaks else spread["mean"]) if spread else "-"

    headings = ["NODE", *(("PEAK " if what in peaks else "") + RESOURCES[what][0] for what in shown)]
    return headings, [[node, *(cell(node, what) for what in shown)] for node in resources]
