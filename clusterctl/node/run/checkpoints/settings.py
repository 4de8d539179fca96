"""What one node is told about a run's checkpoints."""

from __future__ import annotations

from typing import TypedDict


class Inheritance(TypedDict):
    """The run that this one resumes from, as it was on this node."""

    run: str
    folder: str | None  # None on a node that has nothing to hand on.
    is_shared: bool
    node_rank: int | None  # In its last attempt.
    node_count: int
    has_succeeded: bool


class _Options(TypedDict, total=False):
    exclude: list[tuple[str, bool]]  # As `transfer.source.Rule`.


class Settings(_Options):
    folder: str  # Absolute, on the node's host.
    is_shared: bool
    rate: int  # Bytes a second.
    inherit: Inheritance | None
