"""How a queued run gets slots on all of its nodes at once, as a pure state machine. Nothing here does I/O.

A queue agent on each node that the run could use holds its ticket there, and reports to the run's admission
controller. When it is the run's turn on enough nodes, the controller has those take their slots. If one cannot, all
give them back, so a run never holds some slots while it waits for others. Once all have theirs, each
node binds the run: it rewrites its record as that of a run launched on the chosen nodes.

joining -> waiting <-> taking -> binding -> admitted        and from any but the last: over

The controller writes down that it has chosen nodes before it tells any. After a reboot it begins anew only if it had
not, so a run is admitted once at most.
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

_TAKE_SECONDS = 10.0
_SOURCES = 3
_WENT_SILENT = "it stopped answering while the run waited"


class Needs(NamedTuple):
    workers: int
    spares: int
    candidates: tuple[str, ...]
    required: tuple[str, ...]  # They take part whichever are chosen.
    head: str | None

    def are_met_by(self, nodes: Collection[str]) -> bool:
        available = sum(node in nodes for node in self.candidates)
        return available >= self.workers + self.spares and all(node in nodes for node in self.required)


def needs_of(spec: Mapping[str, Any]) -> Needs:
    head = spec["coordinator"] if spec["queue"]["has_head"] else None
    required = tuple(node for node in spec["members"] if node == head or node not in spec["compute_nodes"])
    return Needs(len(spec["workers"]), spec["queue"]["spares"], tuple(spec["compute_nodes"]), required, head)


def admitted_spec_keys(admission: Admission, spec: Mapping[str, Any]) -> dict[str, Any]:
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


class AgentReport(TypedDict):
    """What a queue agent tells the admission controller."""

    is_ready: bool  # It is the run's turn here, and the slots are free.
    is_unfit: bool  # It is drained, or has rebooted and cannot run the job yet.
    secrets_port: int  # Where it serves the run's secrets. Zero unless it has them.
    round: int  # The latest in which it was told to take slots.
    has_slots: bool
    is_bound: bool
    port: int | None  # The coordinator's, from the node that has started it.
    is_stopping: bool
    problem: str | None


class Decision(TypedDict):
    """What the admission controller tells all. It says how things should be, so it needs no replay."""

    phase: str
    is_active: bool
    round: int
    chosen: list[str]
    admission: Admission | None
    port: int | None
    secret_sources: list[tuple[str, int]]
    verdict: str | None
    cause: Cause | None


@dataclass(frozen=True)
class State:
    needs: Needs
    since: float
    wait_for_nodes: float  # For those that have gone silent. The run holds nobody back meanwhile.
    has_rebooted: bool = False
    phase: str = "joining"
    reports: Mapping[str, AgentReport] = field(default_factory=dict)
    last_seen: Mapping[str, float] = field(default_factory=dict)
    is_active: bool = True
    round: int = 0
    chosen: tuple[str, ...] = ()
    admission: Admission | None = None
    verdict: str | None = None
    cause: Cause | None = None


def with_report(state: State, node: str, report: AgentReport, now: float) -> State:
    return step(replace(state, reports={**state.reports, node: report}, last_seen={**state.last_seen, node: now}), now)


def step(state: State, now: float) -> State:
    if state.phase in ("admitted", "over"):
        return state
    if any(report["is_stopping"] for report in state.reports.values()):
        return replace(state, phase="over", since=now, verdict="stopped")
    return _RULES[state.phase](state, now)


def seen_within(state: State, seconds: float, now: float) -> set[str]:
    return {node for node, at in state.last_seen.items() if now - at <= seconds}


def _fail(state: State, now: float, kind: str, node: str, message: str) -> State:
    if problem := node in state.reports and state.reports[node]["problem"]:
        kind, message = "supervisor", problem
    return replace(state, phase="over", since=now, verdict="failed", cause=causes.cause(kind, node, message))


def _first_missing(needs: Needs, nodes: Collection[str]) -> str:
    return next(node for node in (*needs.required, *needs.candidates) if node not in nodes)


def _joining(state: State, now: float) -> State:
    """All are waited for, needed or not. One that came after admission would hold up its node's queue."""
    needs = state.needs
    if now - state.since <= JOIN_SECONDS and not state.reports.keys() >= {*needs.candidates, *needs.required}:
        return state
    if state.has_rebooted:
        return _rejoining(state, now)
    if needs.are_met_by(state.reports):
        return _waiting(replace(state, phase="waiting", since=now), now)
    absent = _first_missing(needs, state.reports)
    return _fail(state, now, "not_joined", absent, f"did not reach the run's other nodes within {JOIN_SECONDS:g} s")


def _rejoining(state: State, now: float) -> State:
    """It needs more than half of the nodes, since the others may have stopped or restarted the run without it."""
    members = {*state.needs.candidates, *state.needs.required}
    if 2 * len(state.reports) > len(members):
        return _waiting(replace(state, phase="waiting", since=now), now)
    if now - state.since > state.wait_for_nodes:
        return _fail(state, now, "node_lost", _first_missing(state.needs, state.reports), _WENT_SILENT)
    return state


def _waiting(state: State, now: float) -> State:
    """`since` is when it last had enough nodes that answer."""
    needs, reports = state.needs, state.reports
    failed = {node for node, report in reports.items() if report["problem"]}
    healthy = {*needs.required, *needs.candidates} - failed
    if not needs.are_met_by(healthy):
        return _fail(state, now, "supervisor", _first_missing(needs, healthy), "")
    present = seen_within(state, STALE_SECONDS, now) & healthy
    if needs.are_met_by(present):
        state = replace(state, since=now)
    elif now - state.since > state.wait_for_nodes:
        return _fail(state, now, "node_lost", _first_missing(needs, present), _WENT_SILENT)
    usable = [node for node in needs.candidates if node in present and not reports[node]["is_unfit"]]
    wanted = needs.workers + needs.spares
    state = replace(state, is_active=needs.are_met_by(present) and len(usable) >= wanted)
    responsive = seen_within(state, SILENT_SECONDS, now)
    ready = [node for node in usable if node in responsive and reports[node]["is_ready"]]
    if len(ready) < wanted or not responsive >= set(needs.required):
        return state
    # The agents may have had rounds from a controller that has rebooted since.
    next_round = max(state.round, *(report["round"] for report in reports.values())) + 1
    return replace(state, phase="taking", since=now, round=next_round, chosen=tuple(ready[:wanted]))


def _taking(state: State, now: float) -> State:
    answers = [state.reports[node]["has_slots"] for node in state.chosen if state.reports[node]["round"] == state.round]
    if not all(answers) or now - state.since > _TAKE_SECONDS:
        return replace(state, phase="waiting", since=now, chosen=())
    if len(answers) < len(state.chosen):
        return state
    workers, spares = list(state.chosen[: state.needs.workers]), list(state.chosen[state.needs.workers :])
    admission: Admission = {"workers": workers, "spares": spares, "coordinator": state.needs.head or workers[0]}
    return replace(state, phase="binding", since=now, admission=admission)


def _binding(state: State, now: float) -> State:
    if not (late := [node for node in (*state.chosen, *state.needs.required) if not state.reports[node]["is_bound"]]):
        return replace(state, phase="admitted", since=now)
    failed = [node for node in late if state.reports[node]["problem"]]
    if failed or now - state.since > JOIN_SECONDS:
        return _fail(state, now, "node_lost", (failed or late)[0], "it stopped answering as the run was to start")
    return state


_RULES = {"joining": _joining, "waiting": _waiting, "taking": _taking, "binding": _binding}


def decision_of(state: State) -> Decision:
    admission = state.admission
    return {
        "phase": state.phase,
        "is_active": state.is_active,
        "round": state.round,
        "chosen": list(state.chosen),
        "admission": admission,
        "port": state.reports[admission["coordinator"]]["port"] if admission else None,
        "secret_sources": _secret_sources(state),
        "verdict": state.verdict,
        "cause": state.cause,
    }


def _secret_sources(state: State) -> list[tuple[str, int]]:
    """A few of the nodes that answer. A head comes last, since it has only the secrets for notices."""
    latest = max(state.last_seen.values(), default=0)
    answering = seen_within(state, SILENT_SECONDS, latest)
    nodes = (node for node in dict.fromkeys((*state.needs.candidates, *state.needs.required)) if node in answering)
    return [(node, port) for node in nodes if (port := state.reports[node]["secrets_port"])][:_SOURCES]


def next_action(node: str, report: AgentReport, decision: Decision | None, silence: float, patience: float) -> str:
    """A queue agent's rules. One of stop, exit, give_up, pause, wait, take, hold, bind and start.

    `patience` is how long it waits for a silent controller.
    """
    if report["is_stopping"]:
        return "stop"
    if decision and decision["phase"] == "over":
        return "exit"
    if decision and decision["admission"] and not report["is_bound"] and not report["problem"]:
        return "bind"
    if decision and decision["phase"] == "admitted":
        return "start" if report["is_bound"] else "exit"
    if silence > (2 * JOIN_SECONDS if decision and decision["admission"] else patience):
        return "give_up"
    if report["is_bound"]:
        return "hold"
    if silence > STALE_SECONDS or report["is_unfit"] or report["problem"] or (decision and not decision["is_active"]):
        return "pause"
    if decision and node in decision["chosen"]:
        return "take" if report["round"] < decision["round"] else "hold"
    return "wait"
