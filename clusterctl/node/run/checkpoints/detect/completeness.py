"""Whether a node's part of a save is finished, judged by how it compares with the saves before. No I/O."""

from __future__ import annotations

import enum
from typing import Collection, Iterable, Mapping

from clusterctl.node.run.checkpoints.listing import Files
from clusterctl.node.run.checkpoints.names import kind_of
from clusterctl.node.run.checkpoints.parts import Shape

MOMENT_SECONDS = 0.25
# Below this, a size says little: a number in a JSON file may just have fewer digits.
_SMALL_BYTES = 4096
_SHRUNK = 0.99
# A step that is printed this soon after a write may be the one that was saved.
NEXT_STEP_SECONDS = 1.0
# Ranks that do not wait for each other finish their files about this long after one of them says that it is done.
_STRAGGLER_SECONDS = 1.0


class Similarity(enum.Enum):
    """Of a save to those before it."""

    SAME = enum.auto()
    SIMILAR = enum.auto()  # Nothing is missing, and no file is much smaller.
    UNKNOWN = enum.auto()  # It has files of a kind that no save had before.
    LACKING = enum.auto()


class RankState(enum.Enum):
    RUNNING = enum.auto()
    FAILED = enum.auto()  # A file that was closed may have been cut short.
    STOPPED = enum.auto()  # On request. On shared storage also after a success, since other nodes may write on.
    SUCCEEDED = enum.auto()


_QUIET_SECONDS = {Similarity.SAME: MOMENT_SECONDS, Similarity.SIMILAR: 1.0, Similarity.UNKNOWN: 5.0}
# The pauses between a checkpoint's files grow with their size.
_QUICK_BYTES, _QUICK_QUIET_SECONDS = 64 * 1024**2, 2.0
# Other nodes' open files cannot be seen, and their writes show late.
_SHARED_QUIET_SECONDS = {Similarity.SAME: MOMENT_SECONDS, Similarity.SIMILAR: 5.0, Similarity.UNKNOWN: 30.0}


def shape_of(files: Files) -> Shape:
    shape: Shape = {}
    for path, file in sorted(files.items(), key=lambda each: each[1].size):
        shape.setdefault(kind_of(path), []).append(file.size)
    return shape


def missing_from(shape: Shape, precedents: Iterable[list[Shape]], excused: Collection[str]) -> list[str]:
    """The kinds that this save lacks. `precedents` has, for each of its entries, the last saves that wrote one."""
    return sorted(
        {
            kind
            for saves in precedents
            for kind in saves[-1]
            if kind not in excused and len(shape.get(kind, ())) < min(len(each.get(kind, ())) for each in saves)
        }
    )


def shrunk_in(shape: Shape, sizes: Mapping[str, list[int]]) -> list[str]:
    """`sizes` are those of the last save that had each kind."""

    def has_shrunk(now: list[int], before: list[int]) -> bool:
        pairs = zip(now, before) if len(now) == len(before) else [(now[0], before[0])]
        return any(size < old * _SHRUNK if old > _SMALL_BYTES else size == 0 < old for size, old in pairs)

    return sorted(kind for kind in shape if kind in sizes and has_shrunk(shape[kind], sizes[kind]))


def is_any_smaller(files: Files, sizes: Mapping[str, list[int]]) -> bool:
    """By however little, of those whose size says something."""
    pairs = (pair for kind, now in shape_of(files).items() for pair in zip(now, sizes.get(kind, ())))
    return any(size < old and old > _SMALL_BYTES for size, old in pairs)


def is_finished(similarity: Similarity, rank_state: RankState, quiet: float, is_shared: bool, size: int) -> bool:
    """Given that no file is open for writing. No silence finishes a part that lacks something: a rank may be frozen."""
    if rank_state is RankState.SUCCEEDED:
        return True
    if rank_state is RankState.FAILED:
        return similarity is Similarity.SAME
    if similarity is Similarity.LACKING or rank_state is RankState.STOPPED:
        return similarity is not Similarity.LACKING
    if similarity is Similarity.UNKNOWN and size < _QUICK_BYTES and not is_shared:
        return quiet >= _QUICK_QUIET_SECONDS
    return quiet >= (_SHARED_QUIET_SECONDS if is_shared else _QUIET_SECONDS)[similarity]


def confirmed_until(done: Iterable[float | None], went_on: Iterable[float | None], began_at: float) -> float:
    """The saves that were written until so many seconds after `began_at` are finished.

    The files of a first save cannot show that: a job that stalls between two of them looks like one that is done.
    `done` are moments when the job said so, in its log or with a framework's pointer. At those of `went_on`, it
    printed a new step or began another save.
    """
    moments = [at + _STRAGGLER_SECONDS for at in done if at] + [at - NEXT_STEP_SECONDS for at in went_on if at]
    return round(max([began_at, *moments]) - began_at, 3)
