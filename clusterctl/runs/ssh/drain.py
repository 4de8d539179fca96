"""Taking nodes out of service, and bringing them back."""

import time
from collections.abc import Iterable, Mapping, Sequence

from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.node.run.record import drains
from clusterctl.runs.ssh.watch import list_runs

Drains = tuple[dict[str, drains.Note], dict[str, NodeError]]  # With the nodes that did not answer.


async def read_notes(fleet: Fleet, known_dead: Mapping[str, NodeError]) -> Drains:
    answers = await fleet.call(fleet.nodes_except(known_dead), drains.read)
    if not answers.values:
        raise NodesFailed(answers.errors)
    return drains.newest(answers.values.values()), {**known_dead, **answers.errors}


async def set_reason(
    fleet: Fleet, names: Iterable[str], reason: str | None, known_dead: Mapping[str, NodeError]
) -> Drains:
    notes, silent = await read_notes(fleet, known_dead)
    for name in names:
        # The earlier note may come from a clock that runs ahead of ours.
        notes[name] = {"reason": reason, "time": max(time.time(), notes[name]["time"] + 1 if name in notes else 0)}
    written = await fleet.call(fleet.nodes_except(silent), drains.add, notes)
    if not written.values:
        raise NodesFailed(written.errors)
    return notes, silent | written.errors


async def drain(fleet: Fleet, names: Sequence[str], reason: str | None) -> Drains:
    if not names:
        return await read_notes(fleet, {})
    notes, silent = await set_reason(fleet, names, reason, {})
    if not reason:
        await list_runs(fleet, silent)  # It tells a returned node of the restarts that it has missed.
    return notes, silent
