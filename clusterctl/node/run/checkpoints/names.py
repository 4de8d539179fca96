"""What a path in the checkpoint folder suggests about its file. No I/O.

A name is a guess. It decides how long a save is waited for, and which checkpoint replaces which. It never decides
whether a file is protected.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple, Tuple

Numbers = Tuple[int, ...]

SMALL_FILE_BYTES = 1024**2

_STEPS = r"steps?|epochs?|iter|iteration|batch|update|round|(?<![a-z])(?:ep|it|ba)"
_SAVES = r"checkpoint|ckpt|chkpt|snapshot|model|state|weights|save"
_NUMBER = re.compile(
    r"(?:rank|shard|node|worker|proc|process|gpu|part|seed|fold|version|(?<![a-z])[tpmd]p)[-_=.]?\d+"
    r"|\d+-of-\d+|\d+(?:\.\d+)?[bm](?![a-z])"
    rf"|(?:{_STEPS})[-_=.]?(?P<step>\d{{1,18}})(?!\d)|\d+\.\d+(?:e-?\d+)?"
    rf"|(?:{_SAVES}|(?<![a-z])[es]|(?<![a-z0-9]))(?P<other>\d{{1,18}})(?!\d)|\d+",
    re.IGNORECASE,
)
_DATE = re.compile(r"(?<!\d)20\d\d([-_.]?)(?:0[1-9]|1[0-2])\1[0-3]\d(?!\d)|(?<!\d)(?:1\d{9}|20\d{10,12})(?!\d)")
_NUMBERED_SAVE = re.compile(rf"(?:{_SAVES})[-_=.]?\d|^\d+$", re.IGNORECASE)
_NUMBERED_CHECKPOINT = re.compile(r"(?:checkpoint|ckpt)[-_=.]?\d", re.IGNORECASE)
_VARYING = re.compile(r"(?<![a-z0-9])(?=[a-f]*\d)[a-f0-9]{6,}(?![a-z0-9])|\d+")
_TEMPORARY = re.compile(r"(?<![a-z])tmp|(?:~|[._-](?:temp|part|partial|incomplete|unfinished))(?:/|$)", re.IGNORECASE)
_LOG = re.compile(
    r"tfevents|\.(?:log|out|err)(?:\.\d+)?$|(?:^|/)(?:(?:[^/]*[-_])?logs?|wandb|mlruns|swanlog|tb|tensorboard)/",
    re.IGNORECASE,
)
_BYPRODUCT = re.compile(
    r"\.(?:txt|csv|tsv|jsonl|lock|pid|png|jpe?g|gif|svg|pdf|html|mp4|wav)$|(?:^|/)(?:eval|sample|profile|trace)[^/]*/",
    re.IGNORECASE,
)
_SHARD = re.compile(
    r"(?<!mp_)rank[-_]?\d|(?:shard|part|node|worker|gpu|(?<![a-z])r)[-_]?\d|\.distcp$|rng_state_\d", re.IGNORECASE
)


class Entry(NamedTuple):
    """The file or folder that a path belongs to: the first step of it that has a number, or else the file."""

    path: str
    kind: str
    numbers: Numbers
    is_checkpoint: bool  # Its name says that its numbers count saves, as in step500 but not in layer_3.


@functools.lru_cache(maxsize=4096)
def _read(name: str, ranks: int) -> tuple[Numbers, bool, bool]:
    """The numbers that may count progress, unlike those in rank1 or resnet50; whether they count steps; and saves."""
    matches = list(_NUMBER.finditer(name))
    if steps := tuple(int(match["step"]) for match in matches if match["step"]):
        return steps, True, True
    is_worded = bool(_NUMBERED_SAVE.search(name))
    if _DATE.search(name) and not is_worded:
        return (), False, False
    numbers = tuple(int(match["other"]) for match in matches if match["other"])
    return numbers, False, is_worded and len(numbers) == 1 and not may_be_rank(numbers, ranks)


def may_be_rank(numbers: Numbers, ranks: int) -> bool:
    """model_1.pt may be the first epoch's, or rank 1's."""
    return ranks > 1 and max(numbers, default=ranks) < ranks


def counts_steps(name: str) -> bool:
    return _read(name, 1)[1]


@functools.lru_cache(maxsize=65536)
def entry_of(path: str, ranks: int = 1) -> Entry:
    steps = path.split("/")
    for depth, name in enumerate(steps):
        numbers, is_steps, is_checkpoint = _read(name, ranks)
        # Further down, plain numbers are those of layers and chunks.
        if numbers and (not depth or is_steps or _NUMBERED_CHECKPOINT.search(name)):
            found = "/".join(steps[: depth + 1])
            return Entry(found, kind_of(found), numbers, is_checkpoint)
    return Entry(path, kind_of(path), (), False)


@functools.lru_cache(maxsize=65536)
def kind_of(path: str) -> str:
    """The same for a file in every save and from every rank."""
    return _VARYING.sub("#", path)


def is_temporary(path: str) -> bool:
    return bool(_TEMPORARY.search(path))


def is_weights(path: str) -> bool:
    return path.endswith((".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".distcp", ".pkl", ".npz", ".h5", ".tar"))


def is_log(path: str) -> bool:
    return bool(_LOG.search(path)) and not is_weights(path)


def is_byproduct(path: str) -> bool:
    return is_log(path) or (bool(_BYPRODUCT.search(path)) and not is_weights(path))


def is_shard(path: str, ranks: int) -> bool:
    """Whether other ranks can be expected to write files like it."""
    if ranks == 1 or is_log(path):
        return False
    is_numbered_as_one = any(match["other"] and int(match["other"]) < ranks for match in _NUMBER.finditer(path))
    return bool(_SHARD.search(path)) or (is_numbered_as_one and not is_byproduct(path))


def is_major(path: str, size: int, ranks: int) -> bool:
    """Whether it looks like training state, rather than like a note about it."""
    entry = entry_of(path, ranks)
    is_state = size > SMALL_FILE_BYTES or (entry.is_checkpoint and entry.path != path) or is_shard(path, ranks)
    return is_weights(path) or (is_state and not is_byproduct(path) and not is_temporary(path))


def top_of(path: str) -> str:
    return path.partition("/")[0]
