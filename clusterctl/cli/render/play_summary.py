"""What is printed when a playbook has ended."""

import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Mapping

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.cli.render.play_lines import STYLES, shortened
from clusterctl.errors import Place, Refused
from clusterctl.playbook.execution.recap import Recap
from clusterctl.playbook.loading.extra_variables import TO_FILL_IN
from clusterctl.playbook.loading.preflight import Findings
from clusterctl.playbook.outcome import COUNTS
from clusterctl.units import counted, format_duration

_SLOWEST = 3
_LOOKS_SECRET = re.compile(r"""(pass|pw|secret|token|key|credential|auth)\w*["']?\s*[=:]|://[^/\s]*@""", re.IGNORECASE)


def report(recap: Recap, durations: Mapping[tuple[str, Place], float], json: Mapping[str, object] | None) -> None:
    """`json` is printed in place of the table of counts."""
    if slowest := sorted(durations.items(), key=lambda task: -task[1])[:_SLOWEST]:
        terminal.say("\nSlowest tasks:")
        rows = [
            ("", _seconds(seconds), shortened(title, 36), Text(str(place), "dim"))
            for (title, place), seconds in slowest
        ]
        terminal.print_table((), rows, terminal.err)
    if json:
        terminal.print_json(json)
    elif recap.counts:
        terminal.say("")
        _print_counts(recap.counts)
    for handler, nodes in recap.unhandled.items():
        terminal.warn(
            f"the handler '{handler}' was notified on {nodeset.fold(nodes)} and did not run. A retry may not notify it."
        )
    if retry := recap.to_retry():
        if unfinished := [name for name in retry if not recap.is_out(name)]:
            terminal.say(f"\nThe playbook ended early, and had more to do on {nodeset.fold(unfinished)}.")
        if sys.argv[1:2] != ["demo"]:
            terminal.say(f"{'' if unfinished else chr(10)}To retry: {retry_command(sys.argv[1:], nodeset.fold(retry))}")


def _seconds(seconds: float) -> str:
    return f"{seconds:5.2f}s" if seconds < 10 else f"{format_duration(seconds):>6}"


def retry_command(arguments: list[str], nodes: str) -> str:
    """The same command with another --limit. A -e that looks secret is left for the user to fill in."""
    kept: list[str] = []
    words = iter(arguments)
    for word in words:
        if word in ("-l", "--limit"):
            next(words, None)
        elif given := re.fullmatch(r"(?s)(?:-e|--extra-vars=?)(.*)", word):
            value = given[1] or next(words, "")
            kept += ["-e", TO_FILL_IN if _LOOKS_SECRET.search(value) else value]
        elif not word.startswith(("-l", "--limit=")):
            kept.append(word)
    return shlex.join(["clusterctl", *kept, "--limit", nodes])


def _print_counts(counts: dict[str, dict[str, int]]) -> None:
    names = defaultdict(list)
    for name, numbers in counts.items():
        names[tuple(numbers[count] for count in COUNTS)].append(name)
    terminal.print_table(
        ("NODES", *map(str.upper, COUNTS)),
        (
            (
                nodeset.fold(each),
                *(Text(str(n), STYLES.get(kind, "") if n else "dim") for kind, n in zip(COUNTS, numbers, strict=True)),
            )
            for numbers, each in names.items()
        ),
    )


def report_findings(findings: Findings, plays: int) -> None:
    for error in findings.possible:
        terminal.warn(f"{error}\n  It is behind a condition, so only a node that gets there will fail.")
    if findings.certain:
        raise Refused(findings.certain)
    terminal.say(f"{counted(plays, 'play')} read; nothing is sure to be refused.")
