"""The one report of a failure, as lines of plain text."""

import textwrap

from clusterctl import nodeset
from clusterctl.node.run.model import rank_sets
from clusterctl.node.run.model.causes import Cause, Echoes, StackGroup, completed
from clusterctl.printable import printable

WIDTH = 80
_TAIL_LINES = 12
_FRAMES_OF_FIRST, _FRAMES_OF_OTHERS = 6, 3


def report_lines(cause: Cause, with_tail: bool) -> list[str]:
    """Quoted lines and frames are left whole, so that they can be searched for."""
    cause = completed(cause)
    lines = _wrapped(f"{cause['node']}: {cause['message']}" if cause["node"] else cause["message"])
    if with_tail:
        lines += [f"  | {line}" for line in cause["tail"][-_TAIL_LINES:]]
    for fact in cause["evidence"]:
        lines += _labelled("Evidence", fact.removeprefix(f"{cause['node']}: "))
    lines += _echo_lines(cause["echoes"])
    for at, group in enumerate(cause["stacks"]):
        lines += _stack_lines(group, _FRAMES_OF_OTHERS if at else _FRAMES_OF_FIRST)
    lines += _labelled("What to do", cause["fix"])
    return [printable(line).replace("\n", " ") for line in lines]


def _labelled(label: str, text: str) -> list[str]:
    return _wrapped(f"{label}: {text}") if text else []


def _wrapped(text: str) -> list[str]:
    text = printable(text)
    return textwrap.wrap(text, WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _echo_lines(echoes: Echoes) -> list[str]:
    lines = []
    if echoes["others"]:
        lines.append(f"Also failed: {rank_sets.named(rank_sets.read(echoes['others']))}")
    who = [rank_sets.named(rank_sets.read(echoes["ranks"]))] if echoes["ranks"] else []
    who += [nodeset.fold(echoes["nodes"])] if echoes["nodes"] else []
    if who:
        line = f"Echoes from {' and '.join(who)}"
        message = printable(echoes["message"] or "")
        message = textwrap.shorten(message, max(WIDTH - len(line) - 2, 40), placeholder=" ...")
        lines.append(f"{line}: {message}" if message else line)
    return lines


def _stack_lines(group: StackGroup, depth: int) -> list[str]:
    state = f" ({group['state']})" if group["state"] else ""
    frames = group["frames"][:depth] or ["none could be taken"]
    return [f"Stack of {rank_sets.named(rank_sets.read(group['ranks']))}{state}:", *(f"  {each}" for each in frames)]
