"""Which slots of one node a run may take, given who holds some and who waits. Nothing here does I/O."""

from __future__ import annotations

from typing import Iterable, Sequence, Tuple, TypedDict

from clusterctl.node.run.model import rank_sets
from clusterctl.node.run.model.plan import Claim

# JSON carries whole numbers exactly up to here.
LAST_NUMBER = 2**53

# A ticket's number, and its run's id for a tie. It is the same on every node, so no two runs wait for each other.
Place = Tuple[int, str]


class Ticket(TypedDict):
    number: int
    claim: Claim
    nodes: int  # How many the run needs.
    since: float
    is_active: bool  # A run that could not start even on free nodes holds nobody back.


class Entry(TypedDict):
    """One run on one node. It has both a ticket and slots while it finds out whether its other nodes are free too."""

    run: str
    job: str
    user: str
    is_mine: bool
    slots: list[int]
    ticket: Ticket | None


def place_of(entry: Entry) -> Place:
    return entry["ticket"]["number"] if entry["ticket"] else -1, entry["run"]


def next_number(entries: Iterable[Entry], now: float) -> int:
    """Behind all that wait on the same nodes, whatever the clocks say. The time only orders runs that never meet."""
    return min(max([int(now * 1000), *(place_of(entry)[0] + 1 for entry in entries)]), LAST_NUMBER)


def rivals_of(run_id: str, entries: Sequence[Entry]) -> list[Entry]:
    """A run that is restarted while it still holds slots takes them over, and need not queue for them."""
    own = [entry for entry in entries if entry["is_mine"] and entry["run"] == run_id]
    is_admitted = any(entry["slots"] and not entry["ticket"] for entry in own)
    return [{**entry, "ticket": None} if is_admitted else entry for entry in entries if entry not in own]


def ahead_of(place: Place | None, rivals: Sequence[Entry]) -> list[Entry]:
    """A launch with no place comes after all."""
    waiting = (entry for entry in rivals if entry["ticket"] and entry["ticket"]["is_active"])
    return sorted((entry for entry in waiting if place is None or place_of(entry) < place), key=place_of)


def _free(claim: Claim, rivals: Sequence[Entry]) -> list[int]:
    held = {slot for entry in rivals for slot in entry["slots"]}
    return [slot for slot in claim["among"] if slot not in held]


def slots_for(claim: Claim, rivals: Sequence[Entry], place: Place | None = None) -> list[int] | None:
    free = _free(claim, rivals)
    return free[: claim["count"]] if len(free) >= claim["count"] and not ahead_of(place, rivals) else None


def obstacle(claim: Claim, rivals: Sequence[Entry], place: Place | None = None) -> str | None:
    """Why `slots_for` gives none."""
    reasons = []
    if len(_free(claim, rivals)) < claim["count"]:
        holders = sorted((e for e in rivals if set(e["slots"]) & set(claim["among"])), key=lambda e: e["slots"])
        reasons += [f"{_title(entry)} holds {slots_text(entry['slots'])}" for entry in holders]
    if ahead := ahead_of(place, rivals):
        others = f" and {len(ahead) - 1} more are" if ahead[1:] else " is"
        reasons.append(f"{_title(ahead[0])}{others} ahead in the queue")
    return ", ".join(reasons) or None


def slots_text(slots: Sequence[int]) -> str:
    return f"slot{'s' * (len(slots) > 1)} {rank_sets.written(rank_sets.of(slots))}"


def _title(entry: Entry) -> str:
    return f"{entry['run']} ({entry['user']})"
