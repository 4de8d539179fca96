"""How a queued run comes by slots on all of its nodes at once, as a pure state machine. Nothing here does I/O.

A queue agent on each node that the run could use holds its ticket there, and reports to the run's admission
controller. When it is the run's turn on enough nodes, the controller has those take their slots. If one cannot, all
give them back, so a run never holds some slots while it waits for others.

joining -> waiting <-> taking -> seating -> admitted        and from any but the last: over
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Collection, Mapping, NamedTuple, TypedDict

from clusterctl.node.run.model import causes
from clusterctl.node.run.model.spec import Admission
from clusterctl.node.run.model.timing import JOIN_SECONDS, SILENT_SECONDS
from clusterctl.node.run.slots.leases import STALE_SECONDS

if TYPE_CHECKING:
    from clusterctl.node.run.model.causes import Cause

# How long a run waits for nodes that have gone silent. It holds nobody back meanwhile.
PATIENCE_SECONDS = 600.0
_TAKE_SECONDS = 10.0


class Needs(NamedTuple):
    workers: int
    spares: int
    candidates: tuple[str, ...]
    fixtures: tuple[str, ...]  # They take part whichever are chosen.
    head: str | None

    def are_met_by(self, nodes: Collection[str]) -> bool:
        able = sum(node in nodes for node in self.candidates)
        return able >= self.workers + self.spares and all(node in nodes for node in self.fixtures)


def needs_of(spec: Mapping[str, Any]) -> Needs:
    head = spec["coordinator"] if spec["queue"]["has_head"] else None
    fixtures = tuple(node for node in spec["members"] if node == head or node not in spec["compute_nodes"])
    return Needs(len(spec["workers"]), spec["queue"]["spares"], tuple(spec["compute_nodes"]), fixtures, head)


def settled_by(admission: Admission, spec: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of the spec, as they would be had the run been launched on these nodes."""
    compute_nodes, coordinator = [*admission["workers"], *admission["spares"]], admission["coordinator"]
    bystanders = (node for node in spec["members"] if node not in spec["compute_nodes"])
    members = list(dict.fromkeys((*compute_nodes, coordinator, *bystanders)))
    return {
        "admission": admission,
        "workers": admission["workers"],
        "members": members,
        "compute_nodes": {node: spec["compute_nodes"][node] for node in compute_nodes},
        "addresses": {node: spec["addresses"][node] for node in members},
        "coordinator": coordinator,
        "coordinator_address": spec["addresses"][coordinator],
        "master_address": spec["addresses"][compute_nodes[0]],
        "backup_notifier": next((node for node in members if node != coordinator), None),
    }


class Word(TypedDict):
    """What a queue agent tells the admission controller."""

    is_ready: bool  # It is the run's turn here, and the slots are free.
    is_drained: bool
    round: int  # The latest in which it was told to take slots.
    has_slots: bool
    is_seated: bool
    port: int | None  # The coordinator's, from the node that has started it.
    is_stopping: bool
    problem: str | None


class Call(TypedDict):
    """What the admission controller tells all. Like a coordinator's orders, it says how things should be."""

    phase: str
    is_active: bool
    round: int
    chosen: list[str]
    admission: Admission | None
    port: int | None
    verdict: str | None
    cause: Cause | None


@dataclass(frozen=True)
class Line:
    needs: Needs
    since: float
    phase: str = "joining"
    words: Mapping[str, Word] = field(default_factory=dict)
    heard_at: Mapping[str, float] = field(default_factory=dict)
    is_active: bool = True
    round: int = 0
    chosen: tuple[str, ...] = ()
    admission: Admission | None = None
    verdict: str | None = None
    cause: Cause | None = None


def hear(line: Line, node: str, word: Word, now: float) -> Line:
    return step(replace(line, words={**line.words, node: word}, heard_at={**line.heard_at, node: now}), now)


def step(line: Line, now: float) -> Line:
    if line.phase in ("admitted", "over"):
        return line
    if any(word["is_stopping"] for word in line.words.values()):
        return replace(line, phase="over", since=now, verdict="stopped")
    return _RULES[line.phase](line, now)


def heard_within(line: Line, seconds: float, now: float) -> set[str]:
    return {node for node, at in line.heard_at.items() if now - at <= seconds}


def _fail(line: Line, now: float, kind: str, node: str, message: str) -> Line:
    if problem := node in line.words and line.words[node]["problem"]:
        kind, message = "supervisor", problem
    return replace(line, phase="over", since=now, verdict="failed", cause=causes.cause(kind, node, message))


def _first_missing(needs: Needs, nodes: Collection[str]) -> str:
    return next(node for node in (*needs.fixtures, *needs.candidates) if node not in nodes)


def _joining(line: Line, now: float) -> Line:
    """All are waited for, needed or not. One that came after admission would hold up its node's queue."""
    needs = line.needs
    if now - line.since <= JOIN_SECONDS and not line.words.keys() >= {*needs.candidates, *needs.fixtures}:
        return line
    if needs.are_met_by(line.words):
        return _waiting(replace(line, phase="waiting", since=now), now)
    absent = _first_missing(needs, line.words)
    return _fail(line, now, "not_joined", absent, f"did not reach the run's other nodes within {JOIN_SECONDS:g} s")


def _waiting(line: Line, now: float) -> Line:
    """`since` is when it last had enough nodes that answer."""
    needs, words = line.needs, line.words
    sound = {node for node in (*needs.fixtures, *needs.candidates) if not (node in words and words[node]["problem"])}
    if not needs.are_met_by(sound):
        return _fail(line, now, "supervisor", _first_missing(needs, sound), "")
    present = heard_within(line, STALE_SECONDS, now) & sound
    if needs.are_met_by(present):
        line = replace(line, since=now)
    elif now - line.since > PATIENCE_SECONDS:
        return _fail(
            line, now, "node_lost", _first_missing(needs, present), "it stopped answering while the run waited"
        )
    usable = [node for node in needs.candidates if node in present and not words[node]["is_drained"]]
    wanted = needs.workers + needs.spares
    line = replace(line, is_active=needs.are_met_by(present) and len(usable) >= wanted)
    prompt = heard_within(line, SILENT_SECONDS, now)
    ready = [node for node in usable if node in prompt and words[node]["is_ready"]]
    if len(ready) < wanted or not prompt >= set(needs.fixtures):
        return line
    return replace(line, phase="taking", since=now, round=line.round + 1, chosen=tuple(ready[:wanted]))


def _taking(line: Line, now: float) -> Line:
    answers = [line.words[node]["has_slots"] for node in line.chosen if line.words[node]["round"] == line.round]
    if not all(answers) or now - line.since > _TAKE_SECONDS:
        return replace(line, phase="waiting", since=now, chosen=())
    if len(answers) < len(line.chosen):
        return line
    workers, spares = list(line.chosen[: line.needs.workers]), list(line.chosen[line.needs.workers :])
    admission: Admission = {"workers": workers, "spares": spares, "coordinator": line.needs.head or workers[0]}
    return replace(line, phase="seating", since=now, admission=admission)


def _seating(line: Line, now: float) -> Line:
    if not (late := [node for node in (*line.chosen, *line.needs.fixtures) if not line.words[node]["is_seated"]]):
        return replace(line, phase="admitted", since=now)
    troubled = [node for node in late if line.words[node]["problem"]]
    if troubled or now - line.since > JOIN_SECONDS:
        return _fail(line, now, "node_lost", (troubled or late)[0], "it stopped answering as the run was to start")
    return line


_RULES = {"joining": _joining, "waiting": _waiting, "taking": _taking, "seating": _seating}


def call_of(line: Line) -> Call:
    admission = line.admission
    return {
        "phase": line.phase,
        "is_active": line.is_active,
        "round": line.round,
        "chosen": list(line.chosen),
        "admission": admission,
        "port": line.words[admission["coordinator"]]["port"] if admission else None,
        "verdict": line.verdict,
        "cause": line.cause,
    }


def next_move(node: str, own: Word, call: Call | None, silence: float) -> str:
    """A queue agent's rules. One of stop, leave, give_up, stand_aside, wait, take, hold, sit and go."""
    if own["is_stopping"]:
        return "stop"
    if call and call["phase"] == "over":
        return "leave"
    if call and call["admission"] and not own["is_seated"] and not own["problem"]:
        return "sit"
    if call and call["phase"] == "admitted":
        return "go" if own["is_seated"] else "leave"
    if silence > (PATIENCE_SECONDS if call and not call["admission"] else 2 * JOIN_SECONDS):
        return "give_up"
    if own["is_seated"]:
        return "hold"
    if silence > STALE_SECONDS or own["is_drained"] or own["problem"] or (call and not call["is_active"]):
        return "stand_aside"
    if call and node in call["chosen"]:
        return "take" if own["round"] < call["round"] else "hold"
    return "wait"
