"""Describing a failure, and telling the one that began it from those that followed."""

from __future__ import annotations

import re
import signal
from typing import Sequence

from clusterctl.node.run.record import Cause

# What a healthy rank prints when a peer has gone.
_ECHO = re.compile(
    r"Connection (closed|reset) by peer|ncclRemoteError|remote process exited|DistNetworkError"
    r"|Watchdog caught collective operation timeout"
)
_LAST_WORDS = re.compile(r"^(\[rank\d+\]: ?)?([\w.]*(Error|Exception)\b.*)")


def cause(kind: str, node: str | None, message: str) -> Cause:
    return {"kind": kind, "node": node, "rank": None, "message": message, "tail": []}


def exit_cause(node: str, rank: int | None, code: int, tail: list[str]) -> Cause:
    who = "the launcher" if rank is None else f"rank {rank}"
    if code < 0:
        kind, message = "signal", f"{who} was killed by {_signal_name(-code)}"
    else:
        kind, message = "exit", f"{who} exited with status {code}"
    if exceptions := [match[2] for match in map(_LAST_WORDS.match, tail) if match]:
        message += f": {exceptions[-1][:300]}"
    return {
        "kind": "launcher" if rank is None else kind,
        "node": node,
        "rank": rank,
        "message": message,
        "tail": tail,
    }


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def culprit(failures: Sequence[Cause]) -> Cause:
    """By role first and by order of arrival second: a bystander often exits before the rank at fault."""

    def role(failure: Cause) -> int:
        if any(map(_ECHO.search, failure["tail"])):
            return 3
        return {"signal": 0, "node_lost": 2}.get(failure["kind"], 1)

    return min(failures, key=role)
