"""A job's settings for hangs, restarts and stops."""

import re
import signal
from dataclasses import dataclass
from typing import Any

from clusterctl.documents.fields import Fields, one_of, whole_number
from clusterctl.errors import BAD_PATTERN, BadInput
from clusterctl.units import parse_duration

RECOVERY_KEYS = (
    "restarts", "spares", "min_nodes", "stall_timeout", "progress", "on_nan", "save_signal", "save_time", "stop_grace",
    "failure_timeout",
)  # fmt: skip
MIN_TIMEOUT = 3
# With nothing to bring a run back, a blip in the network must not end it.
_FAILURE_TIMEOUT, _FAILURE_TIMEOUT_WITH_RESTARTS = 600, 15
_SAVE_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


@dataclass(frozen=True)
class Recovery:
    failure_timeout: float
    restarts: int = 0
    spares: int = 0
    min_nodes: int | None = None
    stall_timeout: float | None = None
    progress: str | None = None
    on_nan: str = "fail"
    save_signal: str | None = None
    save_time: float = 300
    stop_grace: float = 10


def read_recovery(fields: Fields) -> Recovery:
    """An empty value counts as none, so that a variable can decide."""
    parsers: dict[str, Any] = {
        "restarts": whole_number(0, 100_000),
        "spares": whole_number(0, 100_000),
        "min_nodes": whole_number(1, 100_000),
        "stall_timeout": _timeout,
        "failure_timeout": _timeout,
        "progress": _pattern,
        "on_nan": one_of("fail", "warn", "stop", "ignore"),
        "save_signal": _signal,
        "save_time": parse_duration,
        "stop_grace": parse_duration,
    }
    given = {key: fields.parsed(key, parse) for key, parse in parsers.items() if fields.text(key)}
    if "save_time" in given and "save_signal" not in given:
        fix = "Add the signal that makes the ranks save, such as 'save_signal: SIGUSR1'."
        raise BadInput("'save_time' goes with 'save_signal'", fix, fields.place_of("save_time"))
    timeout = _FAILURE_TIMEOUT_WITH_RESTARTS if given.get("restarts") else _FAILURE_TIMEOUT
    return Recovery(**{"failure_timeout": timeout} | given)  # type: ignore[arg-type]


def _timeout(text: str) -> float:
    if (seconds := parse_duration(text)) < MIN_TIMEOUT:
        raise ValueError(f"at least {MIN_TIMEOUT}s")
    return seconds


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except BAD_PATTERN as error:
        raise ValueError(f"a regular expression ({error})") from None
    return text


def _signal(text: str) -> str:
    return one_of(*(each.name for each in _SAVE_SIGNALS))("SIG" + text.upper().removeprefix("SIG"))
