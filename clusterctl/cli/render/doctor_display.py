"""What `doctor` prints. What needs doing comes last, where the eye is."""

import textwrap
from collections.abc import Sequence

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.doctor import node_pairs
from clusterctl.doctor.findings import Finding
from clusterctl.units import counted

_STYLES = {"ok": "green", "warn": "yellow", "skip": "yellow", "fail": "bold red"}
_TITLES = {"bandwidth": "TCP", "perftest": "RDMA writes", "paired_all_reduce": "All-reduce in pairs"}
_MATRIX_NODES = 8


def _label(finding: Finding) -> str:
    return finding["level"] if finding["checked"] else "skip"


def print_findings(findings: Sequence[Finding]) -> None:
    column = max(len(each["check"]) for each in findings) + 8
    width = max(terminal.out.width - column, 30) if terminal.out.is_terminal else 10_000
    for finding in sorted(findings, key=lambda each: list(_STYLES).index(_label(each))):
        label, nodes = _label(finding), nodeset.fold(finding["nodes"])
        texts = [f"{nodes}: {finding['message']}", *filter(None, [finding["fix"] and f"Fix: {finding['fix']}"])]
        lines = [
            line
            for text in texts
            for line in textwrap.wrap(terminal.printable(text), width, break_long_words=False, break_on_hyphens=False)
        ]
        text = Text.assemble((f"{label:6}", _STYLES[label]), finding["check"].ljust(column - 6))
        text.append(("\n" + " " * column).join(lines), "dim" if label == "ok" else "")
        terminal.out.print(text)
    labels = list(map(_label, findings))
    summary = f"{counted(labels.count('fail'), 'failure')}, {counted(labels.count('warn'), 'warning')}"
    terminal.say(f"{summary}, {labels.count('skip')} not checked." if "skip" in labels else f"{summary}.")


def print_matrix(check: str, order: Sequence[str], rates: node_pairs.Rates) -> None:
    """Of a large cluster, the nodes with the most bad links."""
    usual = node_pairs.usual_rate(rates)
    ends = [node for pair, rate in rates.items() if node_pairs.is_bad(rate, usual) for node in pair]
    tested = [node for node in order if any(node in pair for pair in rates)]
    worst = sorted(tested, key=ends.count, reverse=True)[:_MATRIX_NODES]
    nodes = [node for node in tested if node in worst]

    def cell(pair: node_pairs.Pair) -> Text:
        if (rate := rates.get(pair)) is None:
            return Text("-", "dim")
        figure = "fails" if isinstance(rate, str) else f"{rate * 8 / 1e9:.3g}"
        return Text(f"{figure}!", "bold red") if node_pairs.is_bad(rate, usual) else Text(figure)

    part = f"; {len(nodes)} of {len(tested)} nodes" if len(nodes) < len(tested) else ""
    terminal.out.print(f"{_TITLES[check]}, in Gbit/s from each row to each column{part}:")
    rows = (
        [Text(f"{number} {one}"), *(cell((one, other)) for other in nodes)] for number, one in enumerate(nodes, start=1)
    )
    terminal.print_table(["", *map(str, range(1, len(nodes) + 1))], rows)
    terminal.out.print()
