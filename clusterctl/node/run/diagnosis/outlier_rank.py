"""Finding, among a hung attempt's stacks, the rank that the others are waiting for."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple, Sequence

from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.model import causes, rank_sets
from clusterctl.node.run.model.causes import Cause, StackGroup

_MAX_GROUPS = 6
_KEPT_FRAMES = 12
_COLLECTIVE = re.compile(
    r"^torch/distributed/(distributed_c10d|rendezvous)\.py|^deepspeed/comm/"
    r"| in _?(all_?(reduce|gather|to_all)\w*|reduce_scatter\w*|broadcast|barrier|synchronize|engine_run_backward)$"
)
_HOW = {"stopped": "had been stopped by a signal or a debugger", "blocked": "could not be woken from a system call"}
_FIXES = {
    "stopped": "Find out what stopped it: SIGSTOP, Ctrl-Z or a debugger.",
    "blocked": "Look on that node for a hung mount, disk or GPU driver.",
    None: "Start from the first stack: the other ranks were probably waiting for it.",
}


class _Group(NamedTuple):
    ranks: int
    state: str | None
    frames: tuple[str, ...]

    @property
    def size(self) -> int:
        return rank_sets.count(self.ranks)

    @property
    def is_in_collective(self) -> bool:
        return any(map(_COLLECTIVE.search, self.frames[:2]))


def hang_cause(groups_by_node: Mapping[str, Sequence[StackGroup]], message: str) -> Cause:
    alike: dict[tuple[str | None, tuple[str, ...]], int] = {}
    ranks_by_node = dict.fromkeys(groups_by_node, 0)
    for node, of_node in groups_by_node.items():
        for each in of_node:
            key, ranks = (each["state"], tuple(each["frames"])), rank_sets.read(each["ranks"])
            alike[key] = alike.get(key, 0) | ranks
            ranks_by_node[node] |= ranks
    groups = sorted((_Group(ranks, *key) for key, ranks in alike.items()), key=lambda each: (-each.size, each.ranks))
    outliers = _outliers(groups)
    found = causes.cause("hang", None, message)
    shown = outliers[: _MAX_GROUPS // 2] + [each for each in groups if each not in outliers]
    found["stacks"] = [
        {"ranks": rank_sets.written(ranks), "state": state, "frames": list(frames[:_KEPT_FRAMES])}
        for ranks, state, frames in shown[:_MAX_GROUPS]
    ]
    if not outliers:
        return found
    ranks, (_, state, frames) = sum(each.ranks for each in outliers), outliers[0]
    nodes = [node for node, own in ranks_by_node.items() if own & ranks]
    how = (
        _HOW[state]
        if state
        else f"stood apart, at {frames[0]}"
        if len(outliers) == 1
        else "stood outside the collective"
    )
    return {
        **found,
        "node": nodes[0] if len(nodes) == 1 else None,
        "rank": rank_sets.only(ranks),
        "message": f"{message}; {rank_sets.named(ranks)} {how}",
        "fix": _FIXES[state] if state else f"{_FIXES[None]} {found['fix']}",
        "fingerprint": None if state else root_cause.fingerprint("hang", *frames),
    }


def _outliers(groups: list[_Group]) -> list[_Group]:
    for state in ("stopped", "blocked"):
        held = [each for each in groups if each.state == state]
        if held and (state == "stopped" or len(held) < len(groups)):
            return held
    if len(groups) < 2:
        return []
    outside = [each for each in groups if not each.is_in_collective]
    # NCCL's collectives return at once, so most ranks may be waiting in what looks like code of their own.
    if outside and 2 * sum(each.size for each in outside) <= sum(each.size for each in groups):
        return outside
    smallest = [each for each in groups if each.size == groups[-1].size]
    smallest = [each for each in smallest if each in outside] or smallest
    return smallest if len(smallest) == 1 and smallest[0].frames else []
