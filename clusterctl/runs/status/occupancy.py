"""The queue, of all users, from what each node says of its leases. Nothing here does I/O."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from clusterctl import nodeset
from clusterctl.node.run.slots import queue_order
from clusterctl.node.run.slots.queue_order import Entry
from clusterctl.runs.status.view import RunStatus


class Waiting(TypedDict):
    id: str
    job: str
    user: str
    nodes: int
    slots: int  # On each.
    since: float
    waits_for: list[str]


def queue_of(entries: Mapping[str, Sequence[Entry]]) -> list[Waiting]:
    """First in line first."""
    firsts: dict[queue_order.Place, Entry] = {}
    obstacles: dict[queue_order.Place, dict[str, str]] = {}
    for node, found in entries.items():
        for entry in found:
            if ticket := entry["ticket"]:
                place = queue_order.place_of(entry)
                firsts.setdefault(place, entry)
                obstacle = queue_order.obstacle(ticket["claim"], [each for each in found if each is not entry], place)
                if not ticket["is_active"]:
                    obstacle = "it stands aside, as some of its nodes are drained or silent"
                obstacles.setdefault(place, {}).update({node: obstacle} if obstacle else {})
    return [
        {
            "id": entry["run"],
            "job": entry["job"],
            "user": entry["user"],
            "nodes": ticket["nodes"],
            "slots": ticket["claim"]["count"],
            "since": ticket["since"],
            "waits_for": nodeset.fold_by_text(obstacles[place]),
        }
        for place, entry in sorted(firsts.items(), key=lambda each: each[0])
        if (ticket := entry["ticket"])
    ]


def with_own_knowledge(queue: Sequence[Waiting], runs: Sequence[RunStatus]) -> list[Waiting]:
    """A user's own runs show more than their tickets: that one is lost, or which of its nodes is drained."""
    own = {run.id: run for run in runs}
    return [
        {**each, "waits_for": run.waits_for or each["waits_for"]} if run else each
        for each in queue
        if not (run := own.get(each["id"])) or not run.is_over
    ]
