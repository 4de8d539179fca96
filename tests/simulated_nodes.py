"""The simulation's supervisors, coordinators and records. Each keeps time by its own node's clock."""

import math
from dataclasses import dataclass

from clusterctl.node.run.coordinator import decisions, state, takeover
from clusterctl.node.run.coordinator.heartbeats import Heartbeat
from clusterctl.node.run.election import rules as election
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.status import IDLE_REPORT
from clusterctl.node.run.record.inspection import votes_of
from clusterctl.node.run.supervisor import rules

TIMEOUT = 10
IDLE = IDLE_REPORT | {"master_port": 29600, "has_evidence": True, "peer_port": 29700}


class Coordinator:
    def __init__(self, spec, node, clock, succession=None):
        self.node, self.clock, self.serial, self.is_alive, self.frozen_until = node, clock, 0, True, 0
        self.state, self.newest = state.first_state(spec, clock()), {}
        if succession:
            self.state = takeover.inherited_state(spec, node, succession, clock(), clock())

    @property
    def can_act(self):
        return self.is_alive and self.clock() >= self.frozen_until

    def handle(self, event):
        self.state, _ = decisions.step(self.state, event, self.clock())
        has_lingered = self.state.phase == "over" and self.clock() - self.state.since > TIMEOUT
        self.is_alive = self.state.phase != "deposed" and not has_lingered

    def reply_to(self, node, report, echo):
        if not self.can_act or report["term"] != self.state.term:
            return None
        if echo is None:
            return None, state.first_time_to_live(self.state), self.clock()
        self.handle(Heartbeat(node, report, echo))
        self.serial += 1
        desired = state.common_desired_state(self.state)
        desired["run"]["serial"] = self.serial
        return self.is_alive and (desired, state.time_to_live(node, self.state, self.clock()), self.clock())


class Supervisor:
    def __init__(self, name, spec, clock, ballot):
        self.name, self.spec, self.clock = name, spec, clock
        self.attempt, self.attempt_term, self.phase = spec["first_attempt"], 1, "waiting"
        self.ballot = self.stored = ballot
        self.confirmed_at = self.heard_at = clock()
        self.expires_at, self.lease, self.failures = math.inf, -math.inf, []
        self.ranks_until = None  # They live until then, and ignore TERM.
        self.echo = self.desired = self.failed_at = self.stop_grace = self.fenced_at = self.verdict_at = None
        self.frozen_until = self.settling_until = self.stands_at = self.link = 0
        self.has_begun = self.has_succeeded = self.has_rebooted = self.has_left = self.is_gone = False
        self.checked_for = None

    def after_reboot(self):
        new = Supervisor(self.name, self.spec, self.clock, self.stored)
        new.attempt, new.attempt_term, new.has_succeeded = self.attempt, self.attempt_term, self.has_succeeded
        new.failures = [] if self.has_succeeded else [causes.cause("node_lost", self.name, causes.REBOOTED)]
        new.phase, new.has_rebooted = "ended", True
        new.obey_status("terminate")
        return new

    def obey_status(self, action):
        idle = state.common_desired_state(state.first_state(self.spec, 0))
        self.desired = idle | {"action": action, "grace": 0, "run": self.ballot["run"]}

    @property
    def can_act(self):
        return not self.is_gone and self.clock() >= self.frozen_until

    @property
    def quiet_for(self):
        return self.clock() - self.heard_at

    def end_ranks(self, when):
        if self.ranks_until is None:
            self.phase = "ended"
        else:
            self.ranks_until = min(self.ranks_until, when)

    def tick(self):
        now = self.clock()
        if now >= self.expires_at + 1 and self.ranks_until:  # The watchdog.
            self.ranks_until = now
        if self.ranks_until is not None and now >= self.ranks_until:
            self.ranks_until, self.phase = None, "ended"
            self.failures = self.failures or [causes.cause("signal", self.name, "killed")]
        if not self.can_act:
            return
        own = rules.SupervisorState(
            self.attempt,
            self.has_begun,
            self.phase == "ended",
            now - self.confirmed_at,
            self.failed_at and now - self.failed_at,
            self.stop_grace is not None,
            is_overdue=now > self.expires_at,
            attempt_term=self.attempt_term,
            term=self.ballot["term"],
        )
        action, run = rules.next_action(own, self.desired, self.spec), self.desired and self.desired["run"]
        is_cut_off = action == "fence" or (action == "exit" and own.silence > TIMEOUT and not self.verdict_at)
        self.fenced_at = (self.fenced_at or now) if is_cut_off else self.fenced_at if action == "stop" else None
        if action == "fence" and self.phase != "ended":
            self.failures = self.failures or [causes.cause("node_lost", self.name, causes.LOST_TOUCH)]
        if action in ("fence", "kill"):
            self.end_ranks(now)
        elif action in ("terminate", "stop"):
            self.end_ranks(now + (self.stop_grace if action == "stop" else self.desired["grace"]))
        elif action == "next_attempt":
            self.has_begun = self.has_succeeded = False
            self.attempt, self.attempt_term = run["attempt"], run["attempt_term"]
            self.phase, self.failures, self.failed_at = "waiting", [], None
        elif action == "work" and self.phase == "waiting":
            self.has_begun = True
            self.phase, self.ranks_until = ("working", math.inf) if self.name in run["workers"] else ("ended", None)
        self.checked_for = run["lost"].get(self.name, self.checked_for) if run else None
        self.is_gone = self.has_left = action == "exit"

    def acknowledge(self, link, sent_at, was_idle, desired, ttl, clock):
        is_in_order = sent_at > self.confirmed_at and clock >= (self.echo or -math.inf)
        if link == self.link and is_in_order and self.can_act:
            self.confirmed_at, self.heard_at, self.echo = sent_at, self.clock(), clock
            self.expires_at = max(sent_at + ttl, self.lease)
            self.lease = -math.inf if was_idle else self.expires_at
            if desired and not self.verdict_at:
                self.desired, self.has_rebooted = desired, False
                self.hear({"term": desired["run"]["term"], "coordinator": None, "run": desired["run"]})

    def hear(self, news):
        self.adopt(election.with_news(self.ballot, news))
        if (run := self.ballot["run"]) and run["ended"] and not self.verdict_at:
            self.verdict_at = self.clock()
            if not self.desired or self.desired["action"] != "exit":
                self.obey_status("exit")

    def adopt(self, new):
        old, self.ballot = self.ballot, new
        if election.essentials(new) != election.essentials(old):
            self.stored = new
        if (new["term"], new["coordinator"]) != (old["term"], old["coordinator"]):
            self.link, self.echo, self.lease = self.link + 1, None, -math.inf
        if new["coordinator"] and new["coordinator"] != old["coordinator"]:
            self.settling_until = self.clock() + election.SETTLE_SECONDS

    def answer(self, asked):
        self.hear(asked)
        is_settling = asked["asks"] == election.PRE_VOTE and self.clock() < self.settling_until
        condition = election.Condition(self.quiet_for, self.stop_grace is None and not is_settling, self.has_rebooted)
        ballot, reply = election.answer(self.ballot, asked, condition, self.spec["election_timeout"])
        self.adopt(ballot)
        if reply["is_granted"] and asked["asks"] == election.VOTE:
            self.settling_until = self.clock() + election.SETTLE_SECONDS
        return reply

    @property
    def wants_to_stand(self):
        run = self.ballot["run"]
        if not run or self.clock() < self.stands_at:
            return False
        spec = self.spec | {"failure_timeout": self.spec["election_timeout"]}
        return election.is_time_to_stand(self.name, spec, run, self.quiet_for, self.has_rebooted)

    def report(self):
        run = self.stored["run"]
        return IDLE | {
            "attempt": self.attempt,
            "attempt_term": self.attempt_term,
            "term": self.ballot["term"],
            "synced": [run["term"], run["decision"]] if run else [],
            "checked_for": self.checked_for,
            "phase": self.phase,
            "all_started": self.has_begun,
            "all_succeeded": self.has_succeeded,
            "failures": self.failures,
            "stop_grace": self.stop_grace,
            "can_restart": bool(self.spec["restarts"] and not self.verdict_at)
            and (self.spec["has_failover"] or not self.fenced_at),
        }

    def status(self):
        return {
            "report": self.report(),
            "run": self.desired and self.desired["run"],
            "fenced_at": self.fenced_at,
            "has_rebooted": self.has_rebooted,
            "respawned_in": self.attempt if self.has_rebooted else None,
            "dropped_lines": 0,
        } | dict.fromkeys(("link_problem", "waiting", "admission", "queue"))


class Launch:
    """Supervisors, and the coordinators that they have had. A restart begins another."""

    def __init__(self, spec, clocks):
        self.spec, first = spec, spec["coordinator"]
        self.coordinators = {1: Coordinator(spec, first, clocks[first])}  # By term, which serves as its port too.
        ballot = election.first_ballot(first, 1)
        self.supervisors = {name: Supervisor(name, spec, clocks[name], ballot) for name in spec["members"]}

    def kill_coordinator_on(self, name):
        for each in self.coordinators.values():
            each.is_alive &= each.node != name


@dataclass
class Record:
    """The run's folder on a node."""

    spec: dict
    launch: Launch | None = None
    successors: tuple = ()
    stop_requested: bool = False
    stopped_at: float | None = None
    has_rebooted: bool = False

    @property
    def latest(self):
        return max(each["first_attempt"] for each in (self.spec, *self.successors))

    def has_boot_hook(self, name):
        own = self.launch and self.launch.supervisors[name]
        is_over = not own or own.has_left or self.stop_requested or self.latest > self.spec["first_attempt"]
        return self.spec["has_failover"] and not is_over and bool(own.stored["run"]) and not own.verdict_at

    def view_of(self, name, now):
        own = self.launch and self.launch.supervisors[name]
        since = own and (own.verdict_at or (own.fenced_at and own.heard_at))
        coordinators = self.launch.coordinators.values() if own else ()
        return {
            "first_attempt": self.spec["first_attempt"],
            "status": own and own.status(),
            "supervisor_alive": bool(own and not own.is_gone),
            "coordinator_alive": any(each.is_alive and each.node == name for each in coordinators),
            "stop_requested": self.stop_requested,
            "is_restarting": False,
            "launched": self.spec["launched"],
            "successors": self.successors,
            "off": [],
            "has_rebooted": self.has_rebooted or bool(own and own.has_rebooted),
            "will_rejoin": bool(self.has_boot_hook(name) and own.is_gone),
            "votes": votes_of(own.stored) if own and self.spec["has_failover"] else None,
            "quiet_for": own.clock() - since if since else 0,
            "stopped_for": now - self.stopped_at if self.stopped_at else 0,
        }
