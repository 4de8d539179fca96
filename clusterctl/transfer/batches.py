"""Cutting files into batches, and choosing whom each node asks for one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from clusterctl.node.transfer.model import BLOCK_BYTES, Entry

T = TypeVar("T")

MAX_BATCH_FILES = 250
_CHILDREN = 2


class Slice(NamedTuple):
    """One block of a large file, or all of a small one. `number` is the file's place in the page."""

    number: int
    entry: Entry
    offset: int
    length: int


def batches(files: Iterable[tuple[int, Entry]]) -> Iterator[list[Slice]]:
    """Each is one block of a large file, or a block's worth of small files."""
    small: list[Slice] = []
    filled = 0
    for number, entry in files:
        size = entry["size"]
        if size > BLOCK_BYTES:
            for offset in range(0, size, BLOCK_BYTES):
                yield [Slice(number, entry, offset, min(BLOCK_BYTES, size - offset))]
            continue
        if filled + size > BLOCK_BYTES or len(small) == MAX_BATCH_FILES:
            yield small
            small, filled = [], 0
        small.append(Slice(number, entry, 0, size))
        filled += size
    if small:
        yield small


def suppliers(order: Sequence[T], holders: int, place: int) -> Iterator[T]:
    """Whom the node at `place` asks, best first. The first `holders` of `order` have the batch already.

    The first choices form a binary tree. Every choice is earlier in the order, so no two nodes wait for each other.
    """
    parent = max(place - max(holders, 1), 0) // _CHILDREN
    return (order[(parent + step) % place] for step in range(place))
