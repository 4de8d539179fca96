"""A report as one HTML file. It is built as a tree, so no text can become markup, and it has no script."""

import itertools
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from clusterctl.cli.render import charts, report_parts, terminal
from clusterctl.cli.render.charts import Bounds, Point
from clusterctl.cli.render.report_parts import Curve
from clusterctl.runs.report.goodput import MEANINGS
from clusterctl.runs.report.summary import RunSummary
from clusterctl.runs.status.failure_report import report_lines

_WIDTH, _HEIGHT, _MARGIN = 380, 150, 52
_COLOURS = ("#2f7ed8", "#e8823a", "#8f5fc9", "#2aa59b")
_USE_COLOURS = dict(
    zip(MEANINGS, ("#9aa3ad", "#e5b93c", "#3aa55d", "#e8823a", "#d64545", "#8f5fc9", "#2f7ed8", "#6b7480"), strict=True)
)
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 62em; margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: 0 } h2 { margin: 1.5em 0 .4em; font-size: 1.15em } h3 { font-size: 1em; margin: .8em 0 .2em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .15em 1.4em .15em 0; border-bottom: 1px solid #8883 }
td { white-space: nowrap } td:last-child { white-space: normal; overflow-wrap: anywhere }
th { font-size: .8em; opacity: .7 }
pre { background: #8882; padding: .8em; overflow-x: auto; font-size: .85em; margin: 0 }
.curves { display: flex; flex-wrap: wrap; gap: 0 1.5em } .curves > div { flex: 1 1 24em }
.shares { display: flex; height: 1.5em; margin-bottom: .6em }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .5em }
svg text { fill: currentColor; font-size: 11px; opacity: .75 } polyline { fill: none; stroke-width: 1.6 }
"""


def _add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    element = SubElement(
        parent, tag, {name.strip("_").replace("_", "-"): str(each) for name, each in attributes.items()}
    )
    element.text = terminal.printable(text)
    return element


def _table(parent: Element, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Element]:
    table = _add(parent, "table")
    lines = []
    for tag, cells in [("th", headings), *(("td", row) for row in rows)]:
        lines.append(line := _add(table, "tr"))
        for cell in cells:
            _add(line, tag, cell)
    return lines


def page(summary: RunSummary, warnings: Sequence[str]) -> bytes:
    html = Element("html", lang="en")
    head, body = _add(html, "head"), _add(html, "body")
    _add(head, "meta", charset="utf-8")
    _add(head, "meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'")
    _add(head, "meta", name="viewport", content="width=device-width")
    _add(head, "title", summary.run.id)
    _add(head, "style", _STYLE)
    _add(body, "h1", summary.run.id)
    for line in (report_parts.headline(summary), *(f"Warning: {each}" for each in warnings)):
        _add(body, "p", line)
    curves = _add(body, "div", class_="curves")
    for curve in report_parts.curves(summary):
        _chart(_add(curves, "div"), curve)
    if not summary.progress.segments:
        _add(body, "p", report_parts.NO_STEPS)
    _time(body, summary)
    _add(body, "h2", "Timeline")
    _table(body, (), report_parts.timeline_rows(summary))
    if summary.failures:
        _add(body, "h2", "Failures")
    for attempt, cause in summary.failures.items():
        _add(body, "h3", f"Attempt {attempt}")
        _add(body, "pre", "\n".join(report_lines(cause, with_tail=True)))
    if summary.samples:
        _resources(body, summary)
    return b"<!doctype html>\n" + tostring(html, "unicode", method="html").encode(errors="backslashreplace")


def _line(svg: Element, points: Sequence[Point], bounds: Bounds, width: int, height: int) -> None:
    for part, stretch in itertools.groupby(points, key=lambda point: point.part):
        places = " ".join("{:.1f},{:.1f}".format(*bounds.place(point, width, height)) for point in stretch)
        _add(
            _add(svg, "polyline", points=places, stroke=_COLOURS[(part - 1) % len(_COLOURS)]),
            "title",
            f"attempt {part}",
        )


def _chart(parent: Element, curve: Curve) -> None:
    _add(parent, "h2", curve.title)
    bounds = Bounds.of(curve.points)
    box = f"{-_MARGIN} -8 {_WIDTH + _MARGIN + 4} {_HEIGHT + 28}"
    svg = _add(parent, "svg", viewBox=box, role="img", aria_label=curve.title)
    for share in (0, 0.5, 1):
        y, value = _HEIGHT * share, bounds.high - (bounds.high - bounds.low) * share
        _add(svg, "line", x1=0, x2=_WIDTH, y1=y, y2=y, stroke="#8884")
        _add(svg, "text", charts.figure(value), x=-6, y=y + 4, text_anchor="end")
    _add(svg, "text", curve.left, x=0, y=_HEIGHT + 16)
    _add(svg, "text", curve.right, x=_WIDTH, y=_HEIGHT + 16, text_anchor="end")
    _line(svg, curve.points, bounds, _WIDTH, _HEIGHT)


def _time(body: Element, summary: RunSummary) -> None:
    _add(body, "h2", "Where the time went")
    shares, total = _add(body, "div", class_="shares"), sum(summary.seconds.values())
    rows = _table(body, (), report_parts.time_rows(summary))[1:]
    for (use, spent), row in zip(summary.seconds.items(), rows, strict=True):
        _add(shares, "div", title=use, style=f"width: {spent / total:.2%}; background: {_USE_COLOURS[use]}")
        row[0].text = ""
        _add(row[0], "span", class_="key", style=f"background: {_USE_COLOURS[use]}").tail = use


def _resources(body: Element, summary: RunSummary) -> None:
    _add(body, "h2", "Resource use")
    what = "accelerator" if any("accelerator" in each for each in summary.resources.values()) else "cpu"
    headings, rows = report_parts.resource_table(summary)
    lines = _table(body, [*headings, f"{report_parts.RESOURCES[what][0]} OVER TIME"], rows)[1:]
    bounds = Bounds(summary.run.spec["created"], summary.end, 0, 100)
    for line, samples in zip(lines, summary.samples.values(), strict=True):
        svg = _add(_add(line, "td"), "svg", viewBox="0 -1 200 22", width=200, height=22)
        _line(svg, charts.points_of(samples, what, by_step=False), bounds, 200, 20)
