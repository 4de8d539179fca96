"""The evidence that a job has finished a save which has no earlier one to be compared with. No I/O.

Its files cannot show that: a job that stands still between two of them leaves the same folder as one that is done.
"""

from __future__ import annotations

from typing import Iterable

# A step that is printed this soon after a write may be the one that was saved.
NEXT_STEP_SECONDS = 1.0
# Ranks that do not wait for each other finish their files about this long after one of them says that it is done.
_STRAGGLER_SECONDS = 1.0


def confirmed_until(done: Iterable[float | None], went_on: Iterable[float | None], began_at: float) -> float:
    """The saves that were written until so many seconds after `began_at` are finished.

    `done` are moments when the job said so, in its log or with a framework's pointer. At those of `went_on`, it
    printed a new step or began another save.
    """
    moments = [at + _STRAGGLER_SECONDS for at in done if at] + [at - NEXT_STEP_SECONDS for at in went_on if at]
    return round(max([began_at, *moments]) - began_at, 3)
