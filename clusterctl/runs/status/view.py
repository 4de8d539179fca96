"""A run's state, worked out from what its nodes say. Nothing here does I/O."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple, cast

from clusterctl import nodeset
from clusterctl.errors import BadInput, ClusterctlError, NodeError, suggest
from clusterctl.inventory.model import Node
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import FORMAT, PastAttempt, Spec
from clusterctl.node.run.model.status import CoordinatorStatus, NodeStatus, Waiting, order_of
from clusterctl.node.run.queue.admission import admitted_spec_keys
from clusterctl.node.run.record.inspection import NodeView
from clusterctl.runs.status import fencing, run_warnings
from clusterctl.runs.status.fencing import Fence
from clusterctl.runs.status.uploads import Uploads, uploads_of

# How long a run may have records and no supervisors before its launch is taken to have been interrupted.
LAUNCH_SECONDS = 60


class RunState(StrEnum):
    QUEUED = auto()
    STARTING = auto()
    RUNNING = auto()
    WAITING = auto()
    STOPPING = auto()
    UNKNOWN = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    STOPPED = auto()
    LOST = auto()


FINAL_STATES = (RunState.SUCCEEDED, RunState.FAILED, RunState.STOPPED, RunState.LOST)


class SlurmJob(NamedTuple):
    id: str | None  # None until Slurm has taken it.
    state: str
    reason: str
    record: str  # The run's folder on shared storage.
    workdir: str
    is_placed: bool
    waits_for: str = ""


@dataclass(frozen=True)
class RunStatus:
    """Names are those that the nodes had at the launch; `hosts` maps them to today's inventory."""

    id: str
    spec: Spec  # Only the keys that are the same on all nodes.
    state: RunState
    attempt: int
    node_views: Mapping[str, NodeView]
    hosts: Mapping[str, Node]
    unreachable: Mapping[str, NodeError]
    has_verdict: bool = False
    started: float | None = None
    ended: float | None = None
    cause: Cause | None = None
    warnings: list[str] = field(default_factory=list)
    coordinator_status: CoordinatorStatus | None = None  # The newest copy that any node has.
    may_revive: bool = False  # It is lost, but its supervisors would still rejoin a coordinator that was only cut off.
    waiting: Waiting | None = None
    fence: Fence = field(default_factory=Fence)
    saved: float | None = None  # When, if this is from an archive.
    slurm: SlurmJob | None = None

    @property
    def record(self) -> str:
        """What the nodes that hold its record know that by."""
        return self.slurm.record if self.slurm else self.id

    def record_on(self, name: str) -> str:
        return self.node_views[name]["record"] if name in self.node_views else self.id

    @property
    def _latest(self) -> CoordinatorStatus | Spec:
        """For the keys that both have. Until the coordinator has reported, they are as at the launch."""
        return self.coordinator_status or self.spec

    @property
    def workers(self) -> list[str]:
        """Of the latest attempt."""
        return list(self._latest["workers"])

    @property
    def coordinator(self) -> str:
        return _coordinator_of(self.spec, self.coordinator_status)

    @property
    def is_unplaced(self) -> bool:
        """It was queued, and has not been given nodes. `workers` are then only the first that it could get."""
        if self.slurm:
            return not self.slurm.is_placed
        return bool(self.spec["queue"]) and not self.spec["admission"]

    @property
    def has_joined_queue(self) -> bool:
        positions = [each["status"]["queue"] for each in self.node_views.values() if each["status"]]
        return self.state == RunState.QUEUED and any(each and each["has_joined"] for each in positions)

    @property
    def nodes_without_secrets(self) -> list[str]:
        """Of a queued run, if none of the nodes that answer has them since a reboot."""
        views = {name: each for name, each in self.node_views.items() if name in self.spec["compute_nodes"]}
        statuses = {name: each["status"] for name, each in views.items() if each["supervisor_alive"]}
        lacks = (each and each["queue"] and each["queue"]["lacks_secrets"] for each in statuses.values())
        return list(statuses) if self.state == RunState.QUEUED and all(lacks) else []

    @property
    def waits_for(self) -> list[str]:
        if self.slurm:
            return list(filter(None, [self.slurm.waits_for]))
        if self.waiting:
            return nodeset.fold_by_text(self.waiting["nodes"]) or ["its nodes are electing a coordinator"]
        if self.nodes_without_secrets:
            return [f"its secrets, which its nodes lost in a reboot. Send them again: clusterctl restart {self.id}"]
        positions = {name: each["status"]["queue"] for name, each in self.node_views.items() if each["status"]}
        obstacles = {name: each["obstacle"] for name, each in positions.items() if each and each["obstacle"]}
        return nodeset.fold_by_text(obstacles) if self.state == RunState.QUEUED else []

    @property
    def next_attempt(self) -> int:
        return max([self.attempt, *map(fencing.launch_of, self.node_views.values())]) + 1

    @property
    def world_size(self) -> int:
        return self._latest["world_size"]

    @property
    def history(self) -> list[PastAttempt]:
        return list(self._latest["history"])

    @property
    def after_done(self) -> int | None:
        """If its ranks have finished and the run has not: how many of the steps after them have."""
        return None if self.state == RunState.SUCCEEDED else self._latest["after_done"]

    @property
    def spares(self) -> list[str]:
        if self.is_unplaced:
            return []
        out = {*self.workers, *(self.coordinator_status["drained"] if self.coordinator_status else ())}
        return [name for name in self.spec["compute_nodes"] if name not in out]

    @property
    def not_restarted(self) -> str | None:
        return self.coordinator_status["not_restarted"] if self.coordinator_status else None

    @property
    def is_over(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def is_over_for_watchers(self) -> bool:
        """`restart` stops a waiting run only to start it again, and whoever follows the run goes along."""
        current = (each for each in self.node_views.values() if each["first_attempt"] == self.spec["first_attempt"])
        return self.is_over and not any(each["is_restarting"] for each in current)

    @property
    def gave_up_on(self) -> list[str]:
        """Of a lost run, the nodes that it waited for in vain, because it could elect no coordinator without them."""
        waits = (status["waiting"] for each in self.node_views.values() if (status := each["status"]))
        return sorted({name for each in waits if each for name in each["nodes"]}) if self.state == RunState.LOST else []

    @property
    def may_be_alive(self) -> bool:
        """Nothing proves that it has no processes and cannot go on."""
        is_in_doubt = self.may_revive or self.fence.seconds_left or self.fence.may_be_superseded
        return bool(not self.is_over or is_in_doubt or _has_ranks(self.node_views))

    @property
    def reachable(self) -> dict[str, Node]:
        return {name: node for name, node in self.hosts.items() if name not in self.unreachable}

    @property
    def step(self) -> str | None:
        """The name of the job's step that is under way."""
        statuses = (each["status"] for each in self.node_views.values() if each["supervisor_alive"])
        return next(filter(None, (status["report"]["step"] for status in statuses if status)), None)

    @property
    def uploads(self) -> Uploads:
        return uploads_of(self.spec, self.node_views)

    @property
    def last_active(self) -> float:
        """A lost run has no recorded end, but its files show when it last wrote."""
        return self.ended or max(node_view["last_written"] for node_view in self.node_views.values())

    def as_json(self) -> dict[str, Any]:
        overall = self.coordinator_status
        return {
            "id": self.id,
            "job": self.spec["job"],
            "state": str(self.state),
            "attempt": self.attempt,
            "world_size": self.world_size,
            "nodes": [] if self.is_unplaced else self.workers,
            "waits_for": self.waits_for,
            "waits_until": self.waiting and (self.waiting["until"] or None),
            "cause": self.cause,
            "step": self.step,
            "spares": self.spares,
            "history": self.history,
            "not_restarted": self.not_restarted,
            "checkpoint": overall and overall["checkpoint"],
            # A success removes the copies.
            "safe_checkpoint": None if self.state == RunState.SUCCEEDED else overall and overall["safe_checkpoint"],
            "uploaded_checkpoint": self.uploads.uploaded,
            "pending_upload": self.uploads.pending,
            "launcher": self.spec["launcher"],
            "coordinator": None if self.is_unplaced else self.coordinator,
            "created": self.spec["created"],
            "started": self.started,
            "ended": self.ended,
            "workdirs": self.workdirs(),
            "unreachable": list(self.unreachable),
            "may_be_alive": self.may_be_alive,
            "warnings": self.warnings,
            "slurm": self.slurm and {"job": self.slurm.id, "state": self.slurm.state, "reason": self.slurm.reason},
        }

    def workdirs(self) -> dict[str, str]:
        return {name: node_view["workdir"] for name, node_view in self.node_views.items() if name in self.workers}

    def workdirs_by_host(self) -> dict[str, str]:
        """By the names in today's inventory."""
        return {self.hosts[name].name: workdir for name, workdir in self.workdirs().items()}


def summarise(
    spec: Spec,
    node_views: Mapping[str, NodeView],
    hosts: Mapping[str, Node],
    unreachable: Mapping[str, NodeError],
    now: float,
) -> RunStatus:
    if spec["format"] > FORMAT:
        raise ClusterctlError(f"{spec['id']} was launched by a newer clusterctl", "Upgrade clusterctl to read it.")
    statuses_seen = (each["status"] for each in node_views.values() if each["status"])
    admitted = next(filter(None, (status["admission"] for status in statuses_seen)), None)
    if spec["queue"] and admitted:
        spec = cast(Spec, {**spec, **admitted_spec_keys(admitted, spec)}) if not spec["admission"] else spec
        members = fencing.nodes_concerned(spec, node_views)
        unreachable = {name: error for name, error in unreachable.items() if name in members}
        hosts = {name: node for name, node in hosts.items() if name in members or name in node_views}
    # A node that was left out of a restart still has the status from before it.
    _, first, launched = max(map(fencing.precedence, (spec, *node_views.values())))
    current = {
        name: each
        for name, each in node_views.items()
        if (each["first_attempt"], each["launched"]) == (first, launched)
    }
    if spec["admission"]:  # The nodes on which it only waited have nothing to say.
        current = {name: each for name, each in current.items() if name in spec["members"]}
    statuses = {
        name: status
        for name, each in current.items()
        if (status := each["status"]) and first <= status["report"]["attempt"]
    }
    overall = _latest_from_coordinator(statuses, spec["coordinator"])
    fence = fencing.assess(spec, node_views, statuses, overall, unreachable)
    if later := fence.successor:
        attempt, where = later["first_attempt"], nodeset.fold(later["members"])
        warning = f"it was restarted as attempt {attempt} on {where}, which cannot be reached"
        return RunStatus(
            spec["id"], spec, RunState.UNKNOWN, attempt, node_views, hosts, unreachable, warnings=[warning], fence=fence
        )
    if overall and overall["state"] in FINAL_STATES:
        state, cause = RunState(overall["state"]), overall["cause"]
    elif spec["queue"] and not spec["admission"] and statuses:
        state, cause = _in_queue(spec, current, statuses)
    else:
        state, cause = _without_verdict(spec, current, statuses, overall, fence, now)
    if state == RunState.STOPPED and (fence.seconds_left or _has_ranks(current)):
        state, cause = (
            (RunState.STOPPING, None)
            if fence.seconds_left < math.inf
            else (RunState.LOST, _loss(spec, statuses, overall))
        )
    fenced_at = max((status["fenced_at"] or 0 for status in statuses.values()), default=0) or None
    is_awaited = any(status["fenced_at"] and current[name]["supervisor_alive"] for name, status in statuses.items())
    may_revive = bool(
        state == RunState.LOST and spec["restarts"] and is_awaited and spec["coordinator"] not in node_views
    ) and not (overall and overall["voters"])
    waiting = _waiting(current, statuses, overall) if state == RunState.WAITING else None
    lacks_quorum = any(status["waiting"] for status in statuses.values()) and not _in_touch(current, statuses)
    return RunStatus(
        id=spec["id"],
        spec=spec,
        state=state,
        has_verdict=bool(overall and overall["ended"]),
        attempt=overall["attempt"] if overall else first,
        started=overall["started"] if overall else None,
        ended=(overall and overall["ended"]) or fenced_at if state in FINAL_STATES else None,
        cause=cause,
        warnings=run_warnings.about_nodes(spec, state, current, statuses, overall)
        + run_warnings.about_silent_nodes(spec, state, fence, may_revive, lacks_quorum)
        + uploads_of(spec, node_views).warnings(is_over=state in FINAL_STATES),
        node_views=node_views,
        hosts=hosts,
        unreachable=unreachable,
        coordinator_status=overall,
        may_revive=may_revive,
        waiting=waiting,
        fence=fence,
    )


def _coordinator_of(spec: Spec, overall: CoordinatorStatus | None) -> str:
    return (overall and overall["coordinator"]) or spec["coordinator"]


def _in_touch(node_views: Mapping[str, NodeView], statuses: Mapping[str, NodeStatus]) -> list[str]:
    """The nodes whose supervisors have a coordinator, as far as they know."""
    out = {name for name, status in statuses.items() if status["fenced_at"] or status["has_rebooted"]}
    return [name for name, each in node_views.items() if each["supervisor_alive"] and name not in out]


def _waiting(
    node_views: Mapping[str, NodeView], statuses: Mapping[str, NodeStatus], overall: CoordinatorStatus | None
) -> Waiting:
    if overall and overall["waiting"] and _in_touch(node_views, statuses):
        return overall["waiting"]
    alive = {name: status for name, status in statuses.items() if node_views[name]["supervisor_alive"]}
    own = [status["waiting"] for status in alive.values() if status["waiting"]]
    nodes = {name: why for each in own for name, why in each["nodes"].items()}
    nodes |= {name: "it cannot reach some of the others" for name in nodes if name in alive}
    nodes |= {name: why for name, status in alive.items() if (why := status["report"]["unfit"])}
    nodes |= {name: "it is rebooting" for name, each in node_views.items() if each["will_rejoin"]}
    return {"nodes": nodes, "until": max((each["until"] for each in own), default=0)}


def _has_ranks(node_views: Mapping[str, NodeView]) -> bool:
    """A node that the coordinator missed may still be ending them after the verdict."""
    statuses = (each["status"] for each in node_views.values() if each["supervisor_alive"])
    return any(status and status["report"]["phase"] == "working" for status in statuses)


def _latest_from_coordinator(statuses: Mapping[str, NodeStatus], coordinator: str) -> CoordinatorStatus | None:
    """A node that is cut off holds an old copy. Runs only move forward, so the furthest copy is the newest."""

    def progress(name: str, copy: CoordinatorStatus) -> tuple[int, ...]:
        return *order_of(copy), copy["started"] is not None, name == coordinator

    copies = [(name, status["run"]) for name, status in statuses.items() if status["run"]]
    return max(copies, key=lambda each: progress(*each))[1] if copies else None


def _in_queue(
    spec: Spec, node_views: Mapping[str, NodeView], statuses: Mapping[str, NodeStatus]
) -> tuple[RunState, Cause | None]:
    leader = node_views.get(spec["coordinator"])
    waiting = [name for name, each in node_views.items() if each["supervisor_alive"] or each["will_rejoin"]]
    if waiting and (not leader or spec["coordinator"] in waiting):
        return RunState.QUEUED, None
    if any(each["stop_requested"] for each in node_views.values()):
        return RunState.STOPPED, None
    if not leader and not any(status["fenced_at"] for status in statuses.values()):
        return RunState.UNKNOWN, None
    lost = causes.cause(
        "interrupted", spec["coordinator"], "it kept the run's place in the queue, and was killed or lost"
    )
    return RunState.LOST, lost


def _without_verdict(
    spec: Spec,
    node_views: Mapping[str, NodeView],
    statuses: Mapping[str, NodeStatus],
    overall: CoordinatorStatus | None,
    fence: Fence,
    now: float,
) -> tuple[RunState, Cause | None]:
    coordinator = node_views.get(_coordinator_of(spec, overall))
    attempt, workers = (overall["attempt"], overall["workers"]) if overall else (0, spec["workers"])
    reports = {name: each["report"] for name, each in statuses.items() if each["report"]["attempt"] >= attempt}
    alive = [name for name, node_view in node_views.items() if node_view["supervisor_alive"]]
    in_touch = _in_touch(node_views, statuses)
    working = [name for name in alive if name not in statuses or statuses[name]["report"]["phase"] != "ended"]
    working += [name for name in in_touch if name in statuses and statuses[name]["report"]["can_restart"]]
    standing_by = [name for name in alive if name in statuses and statuses[name]["report"]["can_restart"]]
    is_rejoining = any(each["will_rejoin"] for each in node_views.values())
    if overall and overall["voters"] and not working and (standing_by or is_rejoining):
        return RunState.WAITING, overall["cause"]
    if working or (alive and coordinator and coordinator["coordinator_alive"]):
        return (RunState(overall["state"]), overall["cause"]) if overall else (RunState.STARTING, None)
    if all(name in reports and reports[name]["all_succeeded"] for name in workers):
        return RunState.SUCCEEDED, None
    if any(report["stop_grace"] is not None for report in reports.values()):
        return RunState.STOPPED, None
    if node_views and not statuses:
        if any(node_view["stop_requested"] for node_view in node_views.values()):
            return RunState.STOPPED, None
        if now - spec["launched"] < LAUNCH_SECONDS:
            return RunState.STARTING, None
        return RunState.LOST, causes.cause("interrupted", None, "the launch was interrupted before any rank started")
    failures = [failure for report in reports.values() for failure in report["failures"]]
    finished = [name for name in workers if name in reports and reports[name]["all_succeeded"]]
    is_fenced = any(status["fenced_at"] for name, status in statuses.items() if name in workers)
    is_bounded = fence.silent and fence.seconds_left < math.inf
    is_abandoned = not alive and not (coordinator and coordinator["coordinator_alive"])
    # Then nothing on this side will ever learn more, and `wait` would never end.
    is_final = is_abandoned and (is_bounded or any(each["stop_requested"] for each in node_views.values()))
    # With no coordinator nothing can be restarted, so one unfinished worker settles it, whoever else is away.
    is_cut_short = any(name in node_views and name not in finished for name in workers)
    is_headless = coordinator and not coordinator["coordinator_alive"]
    if is_fenced or is_final or (is_headless and is_cut_short) or set(spec["members"]) <= set(node_views):
        loss = _loss(spec, statuses, overall)
        cause = root_cause.likeliest([loss, *failures])
        # With restarts, it is the loss of the coordinator that has made a failure final.
        is_lost = spec["restarts"] or (cause and cause["message"] == loss["message"])
        return RunState.LOST if is_lost else RunState.FAILED, cause
    return RunState.UNKNOWN, root_cause.likeliest(failures)


def _loss(spec: Spec, statuses: Mapping[str, NodeStatus], overall: CoordinatorStatus | None) -> Cause:
    if any(status["fenced_at"] or status["link_problem"] for status in statuses.values()):
        return causes.cause("node_lost", _coordinator_of(spec, overall), "the coordinator stopped answering")
    return causes.cause("node_lost", None, "the supervisors are gone with no verdict: killed, or rebooted")


class NoSuchRun(BadInput):
    pass


def pick(runs: Sequence[RunStatus], wanted: str | None) -> RunStatus:
    """By id, job name or unique prefix; with nothing wanted, the newest. `runs` is oldest first."""
    if not runs:
        raise ClusterctlError("there are no runs on these nodes", "Start one with 'clusterctl launch JOB'.")
    if wanted is None:
        return runs[-1]
    for matches in (
        [run for run in runs if run.id == wanted],
        [run for run in runs if run.spec["job"] == wanted],
    ):
        if matches:
            return matches[-1]
    matches = [run for run in runs if wanted and run.id.startswith(wanted)]
    if len(matches) > 1:
        raise BadInput(f"'{wanted}' fits {len(matches)} runs", f"Name one: {', '.join(run.id for run in matches[-8:])}")
    if not matches:
        names = {name for run in runs for name in (run.id, run.spec["job"])}
        raise NoSuchRun(f"there is no run '{wanted}'", f"{suggest(wanted, names)} 'clusterctl runs' lists them.")
    return matches[0]
