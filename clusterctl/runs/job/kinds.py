"""The kinds of value that only a job has."""

import contextlib
import re
from typing import Any

from clusterctl.documents.fields import one_of
from clusterctl.documents.keys import BLANK, SIZE, TEXT, Kind, amount, choice, either, matching, one_or_more, text
from clusterctl.errors import BAD_PATTERN, BadInput, suggest
from clusterctl.node.images.engines import UNLIMITED
from clusterctl.node.run.planning.launchers import LAUNCHERS
from clusterctl.units import parse_size

_NAME_RULE = "up to 64 letters, digits, '.', '_' and '-'"
_SIGNALS = ("SIGUSR1", "SIGUSR2", "SIGTERM", "SIGINT", "SIGHUP")
_SET_BY_THE_LAUNCH = (
    "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "CLUSTERCTL_RUN",
    "CLUSTERCTL_NODE", "CLUSTERCTL_ATTEMPT",
)  # fmt: skip
_IMAGE = r"([A-Za-z0-9][\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(?<=[a-z0-9])(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?"


def literal(*names: str) -> Kind:
    """A choice that cannot be an expression."""
    return Kind({"enum": list(names)}, one_of(*names))


def _launcher(name: str) -> str:
    if name not in LAUNCHERS:
        raise BadInput(f"there is no launcher '{name}'", suggest(name, LAUNCHERS))
    return name


def _limit(written: str) -> int:
    with contextlib.suppress(ValueError):
        return UNLIMITED if written in ("unlimited", "-1") else parse_size(written)
    raise ValueError("unlimited, or a size such as 64MiB")


def _rate(written: str) -> int:
    with contextlib.suppress(ValueError):
        if (rate := parse_size(written.removesuffix("/s"))) >= 64 * 1024:
            return rate
    raise ValueError("bytes a second, such as 100MiB, and at least 64KiB")


def _regex(written: str) -> str:
    try:
        return re.compile(written).pattern
    except BAD_PATTERN as error:
        raise ValueError(f"a regular expression ({error})") from None


def _signal(written: str) -> str:
    return one_of(*_SIGNALS)("SIG" + written.upper().removeprefix("SIG"))


def variable_name(name: Any) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]*", name):
        # Not quoted back: someone may have pasted NAME=secret.
        fix = "Use letters, digits and '_'. Under 'env', write NAME: value."
        raise BadInput("this is not the name of an environment variable", fix, name.place)
    if name in _SET_BY_THE_LAUNCH:
        raise BadInput(f"{name} is set by clusterctl for every run", "Remove it from the job.", name.place)
    return str(name)


WORDS = one_or_more(TEXT, takes_list=True)
VARIABLE_NAMES = one_or_more(text(variable_name), takes_list=True)
NAME = matching(r"[\w.-]{1,64}", _NAME_RULE)
JOB_NAME = matching(r"\w[\w.-]{0,63}", _NAME_RULE)
IMAGE = matching(_IMAGE, "an image's name, such as registry.example.org/team/name:1.0")
LAUNCHER = either(Kind({"enum": list(LAUNCHERS)}, _launcher), BLANK)
LIMIT = either(Kind({"enum": ["unlimited", -1, "-1"]}, _limit), SIZE)
RATE = amount(_rate)
REGEX = text(_regex)
SIGNAL = Kind(choice(*_SIGNALS, *(name.removeprefix("SIG") for name in _SIGNALS)).schema, _signal)
