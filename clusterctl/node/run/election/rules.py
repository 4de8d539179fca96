"""The rules of an election, as in Raft, with the run's whole status for a log. Nothing here does I/O.

A term has at most one coordinator. Nodes tell each other the newest term and status that they know, with every request
and every reply. A candidate first asks for pre-votes, which change nothing, so a node that was merely cut off does not
depose anyone when it returns.
"""

from __future__ import annotations

from typing import Any, Collection, Mapping, NamedTuple, TypedDict

from clusterctl.node.run.model import quorum
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import Ballot, CoordinatorStatus, order_of
from clusterctl.node.run.model.timing import FENCE_SECONDS, quorum_limit

PRE_VOTE, VOTE = "pre_vote", "vote"
# After a vote, or news of a coordinator, a node gives that this long before it helps anyone else.
SETTLE_SECONDS = 5.0
# The nodes' last heartbeats are up to a second apart, and a candidate that asks too soon is refused.
_FIRST_ROUND_SECONDS = 1.1


class Condition(NamedTuple):
    quiet_for: float  # Since the last reply from any coordinator.
    is_willing: bool  # It has not been asked to stop, and has not just voted.
    has_rebooted: bool  # With no word from a coordinator since.


class News(TypedDict):
    term: int
    coordinator: list[Any] | None
    run: CoordinatorStatus | None  # In a reply, if it is newer than the caller's.


class Request(News):
    node: str
    asks: str | None
    order: list[int]  # Of the caller's status.


class Reply(News):
    is_granted: bool
    quiet_for: float
    has_stayed_up: bool


def first_ballot(coordinator: str, port: int | None) -> Ballot:
    return {"term": 1, "voted_for": None, "coordinator": [coordinator, port] if port else None, "run": None}


def essentials(ballot: Ballot) -> tuple[object, ...]:
    """A change to these is written at once. The rest of a status changes often, and may be lost."""
    decision = (run["term"], run["decision"], run["ended"]) if (run := ballot["run"]) else None
    return ballot["term"], ballot["voted_for"], ballot["coordinator"], decision


def address_of(ballot: Ballot, addresses: Mapping[str, str]) -> tuple[str, int] | None:
    return (addresses[known[0]], known[1]) if (known := ballot["coordinator"]) else None


def request(node: str, ballot: Ballot, asks: str | None) -> Request:
    term, coordinator, order = ballot["term"], ballot["coordinator"], order_of(ballot["run"])
    return {"term": term, "coordinator": coordinator, "run": None, "node": node, "asks": asks, "order": order}


def with_news(ballot: Ballot, news: News) -> Ballot:
    if news["term"] > ballot["term"]:
        ballot = {**ballot, "term": news["term"], "voted_for": None, "coordinator": None}
    if news["term"] == ballot["term"] and news["coordinator"]:
        ballot = {**ballot, "coordinator": news["coordinator"]}
    return {**ballot, "run": news["run"]} if order_of(news["run"]) > order_of(ballot["run"]) else ballot


def answer(ballot: Ballot, asked: Request, condition: Condition, failure_timeout: float) -> tuple[Ballot, Reply]:
    """`ballot` has the request's news already, so that no older coordinator has been answered since `condition`."""
    run = ballot["run"]
    is_newer = order_of(run) > asked["order"]
    is_granted = bool(
        asked["asks"]
        and run
        and not run["ended"]
        and not is_newer
        and asked["term"] == ballot["term"]
        and condition.is_willing
        and condition.quiet_for > failure_timeout
        and (asked["asks"] == PRE_VOTE or (ballot["voted_for"] in (None, asked["node"]) and not ballot["coordinator"]))
    )
    reply: Reply = {
        "term": ballot["term"],
        "coordinator": ballot["coordinator"],
        "run": run if is_newer else None,
        "is_granted": is_granted,
        "quiet_for": condition.quiet_for,
        "has_stayed_up": not condition.has_rebooted,
    }
    return {**ballot, "voted_for": asked["node"]} if is_granted and asked["asks"] == VOTE else ballot, reply


def as_candidate(ballot: Ballot) -> Ballot:
    return {**ballot, "term": ballot["term"] + 1, "voted_for": None, "coordinator": None}


def missing(
    run: CoordinatorStatus, compute_nodes: Collection[str], replies: Mapping[str, Reply], relaunched: Collection[str]
) -> list[str]:
    """The nodes that a candidate lacks. With none, it has won. `relaunched` have another launch on this one's port."""
    granted = {node for node, reply in replies.items() if reply["is_granted"]}
    voters = list(dict.fromkeys(node for each in run["voters"] for node in each))
    if not quorum.can_elect(run["voters"], granted):
        return [node for node in voters or compute_nodes if node not in granted] or list(compute_nodes)
    if any(replies[node]["has_stayed_up"] for node in granted):
        return []
    # While all of these were off, someone may have used `restart --force` or `stop --force` on the others.
    return [node for node in compute_nodes if node not in granted and (node not in run["lost"] or node in relaunched)]


def fence_seconds(replies: Mapping[str, Reply], failure_timeout: float) -> float:
    """After these votes, how long ranks of an earlier term may still be alive: each lease needed one of these nodes."""
    quiet_for = min(reply["quiet_for"] for reply in replies.values() if reply["is_granted"])
    return max(quorum_limit(failure_timeout) + FENCE_SECONDS - quiet_for, 0)


def is_time_to_stand(node: str, spec: Spec, run: CoordinatorStatus, quiet_for: float, has_rebooted: bool) -> bool:
    """After a reboot it is at once, since the coordinator may have moved, and a round finds it."""
    if not run["voters"] or run["ended"]:
        return False
    # The nodes take turns, so that votes are rarely split.
    position = [each for each in spec["members"] if each != run["coordinator"] or each == node].index(node)
    delay = _FIRST_ROUND_SECONDS + min(position / 2, 5 + position / 16)
    return has_rebooted or quiet_for >= spec["failure_timeout"] + delay


def retry_delay(member_count: int, chance: float) -> float:
    """`chance` is from 0 to 1. Each round dials every member, so a large run takes its time."""
    return (1 + 2 * chance) * max(1, member_count / 16)
