"""Finding the signature that fits some lines, in bounded time whatever a user's pattern does."""

from __future__ import annotations

import contextlib
import re
import signal
import threading
from typing import Iterator, NamedTuple, Sequence

from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Signature

FLAGS = re.IGNORECASE | re.MULTILINE
MAX_LINE_CHARACTERS = 1000
_CPU_SECONDS = 0.25
_QUOTATION = re.compile(r"""(?<!\w)b?(["'`]).*?(?:(?<!\\)\1(?!\w)|$)""")

# Patterns that were given up on, so that a node with many ranks pays for each only once.
_unusable: dict[str, str] = {}


class Match(NamedTuple):
    signature: Signature
    line: str
    before: str  # What the line has ahead of the match.
    is_quoted: bool


def matches(signatures: Sequence[Signature], source: str, lines: Sequence[str]) -> Iterator[Match]:
    """In the order of the signatures."""
    text = "\n".join(line[:MAX_LINE_CHARACTERS] for line in lines)
    for signature in signatures:
        if signature["source"] == source and (found := _search(signature["pattern"], text)):
            start = text.rfind("\n", 0, found.start()) + 1
            line = text[start:].partition("\n")[0]
            first, last = found.start() - start, found.end() - start
            is_quoted = any(each.start() < first and last <= each.end() for each in _QUOTATION.finditer(line))
            yield Match(signature, line.strip(), line[:first], is_quoted)


def skipped(signatures: Sequence[Signature]) -> list[str]:
    unusable = (each for each in signatures if each["pattern"] in _unusable)
    return [f"the signature '{each['name']}' was skipped: {_unusable[each['pattern']]}" for each in unusable]


def classified(cause: Cause, signature: Signature) -> Cause:
    return {
        **cause,
        "kind": signature["name"],
        "role": signature["role"],
        "fix": signature["fix"],
        "restartable": signature["restartable"],
        # A process can print anything. What it says of the node counts only once the node confirms it.
        "faults_node": signature["faults_node"] and signature["source"] == "kernel",
    }


def suggests_node_fault(cause: Cause | None, signatures: Sequence[Signature]) -> bool:
    """Whether a process's output names a fault of its node, of which the node has shown nothing so far."""
    kind = cause["kind"] if cause and not cause["faults_node"] else None
    return any(each["name"] == kind and each["faults_node"] and each["source"] != "kernel" for each in signatures)


def _search(pattern: str, text: str) -> re.Match[str] | None:
    if pattern not in _unusable:
        try:
            with _cpu_limit():
                return re.search(pattern, text, FLAGS)
        except TimeoutError:
            _unusable[pattern] = "its pattern is too slow"
        except re.error:
            _unusable[pattern] = "this node's Python is too old for its pattern"
    return None


@contextlib.contextmanager
def _cpu_limit() -> Iterator[None]:
    """Only a signal interrupts a search, and it holds the interpreter's lock, so a thread would not help."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    is_searching = True

    def interrupt(*_: object) -> None:
        if is_searching:
            raise TimeoutError

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        yield
    finally:
        is_searching = False
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
