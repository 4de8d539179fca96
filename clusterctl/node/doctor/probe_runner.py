"""Running probes side by side, so that one which hangs costs only its own answer."""

from __future__ import annotations

import threading
import time
from typing import Any, Callable, Dict, Mapping, TypedDict

from clusterctl.node.refusal import Refusal, describe_os_error

# A probe that has a limit of its own gets this much longer, so that its better-worded error arrives.
MARGIN_SECONDS = 1.0

Probe = Callable[[], Any]


class Outcome(TypedDict):
    """With a `problem`, the probe gave no answer. Otherwise a `value` of None means that it does not apply here."""

    value: Any
    problem: str
    fix: str


Facts = Dict[str, Outcome]


def answered(value: Any) -> Outcome:
    return {"value": value, "problem": "", "fix": ""}


def unanswered(problem: str, fix: str = "") -> Outcome:
    return {"value": None, "problem": problem, "fix": fix}


def gather(probes: Mapping[str, Probe], seconds: float, margin: float = 0) -> Facts:
    """A late probe's thread is left behind, since nothing interrupts a call into a hung mount."""
    facts: Facts = {}

    def ask(name: str) -> None:
        try:
            facts[name] = answered(probes[name]())
        except Refusal as refusal:
            facts[name] = unanswered(refusal.problem, refusal.fix)
        except OSError as error:
            facts[name] = unanswered(describe_os_error(error))
        except Exception as error:
            facts[name] = unanswered(f"{type(error).__name__}: {error}")

    deadline = time.monotonic() + seconds + margin
    threads = [threading.Thread(target=ask, args=(name,), daemon=True) for name in probes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    late = unanswered(f"no answer within {seconds:g} s")
    return {name: facts.get(name, late) for name in probes}
