"""A run's coordinator and supervisors, and people who stop, restart and clean it, on a network that misbehaves.

Every decision is made by the real rules. Only the processes, the disks and the network are modelled.
"""

import heapq
import itertools
import math
import random
from dataclasses import dataclass, field

from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.node.run.coordinator import decisions, state
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.status import IDLE_REPORT
from clusterctl.node.run.model.timing import isolation_limit
from clusterctl.node.run.supervisor import rules as supervisor_rules
from clusterctl.runs.ssh import takeover
from clusterctl.runs.status.fencing import nodes_concerned, precedence
from clusterctl.runs.status.view import summarise

TICK = 0.5
TIMEOUT = 10
IDLE = IDLE_REPORT | {
    "attempt": 1, "phase": "waiting", "master_port": 29600, "stages_done": 0, "daemons": {}, "all_started": False,
    "all_succeeded": False, "failures": [], "stop_grace": None, "survivors": [], "is_shutting_down": False,
    "has_evidence": True, "is_suspended": False, "stacks": None, "liveness": None, "checkpoints": None,
    "step": None, "after_done": None,
}  # fmt: skip
FAULTS = ("rank", "finish", "cut", "one_way", "freeze", "power", "coordinator")
COMMANDS = ("restart", "two_restarts", "forced_restart", "stop", "clean")


@dataclass
class Supervisor:
    name: str
    spec: dict
    attempt: int
    confirmed_at: float
    last_contact: float
    expires_at: float = math.inf
    echo: float | None = None
    phase: str = "waiting"
    desired: dict | None = None
    ranks_until: float | None = None  # They live until then, and ignore TERM.
    failed_at: float | None = None
    failures: list = field(default_factory=list)
    stop_grace: float | None = None
    fenced_at: float | None = None
    verdict_at: float | None = None
    frozen_until: float = 0
    has_begun: bool = False
    has_succeeded: bool = False
    is_gone: bool = False

    def end_ranks(self, when):
        if self.ranks_until is None:
            self.phase = "ended"
        else:
            self.ranks_until = min(self.ranks_until, when)

    def tick(self, now):
        if now >= self.expires_at + 1 and self.ranks_until:  # The watchdog.
            self.ranks_until = now
        if self.ranks_until is not None and now >= self.ranks_until:
            self.ranks_until, self.phase = None, "ended"
        if now < self.frozen_until:
            return
        own = supervisor_rules.SupervisorState(
            self.attempt,
            self.has_begun,
            self.phase == "ended",
            now - self.confirmed_at,
            self.failed_at and now - self.failed_at,
            self.stop_grace is not None,
            is_overdue=now > self.expires_at,
        )
        action = supervisor_rules.next_action(own, self.desired, TIMEOUT, self.spec["restarts"])
        is_cut_off = action == "fence" or (action == "exit" and own.silence > TIMEOUT and not self.verdict_at)
        self.fenced_at = (self.fenced_at or now) if is_cut_off else self.fenced_at if action == "stop" else None
        if action == "fence" and self.phase != "ended":
            self.failures = self.failures or [causes.cause("node_lost", self.name, "it lost touch")]
        if action in ("fence", "kill"):
            self.end_ranks(now)
        elif action in ("terminate", "stop"):
            self.end_ranks(now + (self.stop_grace if action == "stop" else self.desired["grace"]))
        elif action == "next_attempt":
            self.has_begun = self.has_succeeded = False
            self.attempt, self.phase, self.failures, self.failed_at = (
                self.desired["run"]["attempt"],
                "waiting",
                [],
                None,
            )
        elif action == "work" and self.phase == "waiting":
            self.has_begun = True
            is_worker = self.name in self.desired["run"]["workers"]
            self.phase, self.ranks_until = ("working", math.inf) if is_worker else ("ended", None)
        self.is_gone = action == "exit"

    def report(self):
        return IDLE | {
            "attempt": self.attempt,
            "phase": self.phase,
            "all_started": self.has_begun,
            "all_succeeded": self.has_succeeded,
            "failures": self.failures,
            "stop_grace": self.stop_grace,
            "warning": None,
            "can_restart": bool(self.spec["restarts"]) and not self.verdict_at and not self.fenced_at,
        }

    def status(self):
        run = self.desired and self.desired["run"]
        return {
            "report": self.report(),
            "run": run,
            "fenced_at": self.fenced_at,
            "link_problem": None,
            "dropped_lines": 0,
        } | dict.fromkeys(("respawned_in", "admission", "queue"))


class Launch:
    """One coordinator and its supervisors. A restart begins another."""

    def __init__(self, spec, now):
        self.spec, self.state, self.serial = spec, state.first_state(spec, now), 0
        self.supervisors = {name: Supervisor(name, spec, spec["first_attempt"], now, now) for name in spec["members"]}
        self.has_coordinator = True

    def handle(self, event, now):
        self.state, _ = decisions.step(self.state, event, now)

    def desired(self):
        self.serial += 1
        desired = state.common_desired_state(self.state)
        desired["run"]["serial"] = self.serial
        return desired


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

    def view_of(self, name, now):
        own = self.launch and self.launch.supervisors[name]
        since = own and (own.verdict_at or (own.fenced_at and own.last_contact))
        return {
            "first_attempt": self.spec["first_attempt"],
            "status": own and own.status(),
            "supervisor_alive": bool(own and not own.is_gone),
            "coordinator_alive": bool(own and self.launch.has_coordinator and name == self.spec["coordinator"]),
            "stop_requested": self.stop_requested,
            "launched": self.spec["launched"],
            "successors": self.successors,
            "off": [],
            "has_rebooted": self.has_rebooted,
            "quiet_for": now - since if since else 0,
            "stopped_for": now - self.stopped_at if self.stopped_at else 0,
        }


class World:
    """Each seed has only some kinds of trouble, so that rare sequences of them come up."""

    def __init__(self, seed, troubles=None):
        self.random = dice = random.Random(seed)
        self.nodes = list("abcde"[: dice.randint(2, 5)])
        self.restarts, self.grace = dice.choice([0, 50]), dice.choice([0, 4, 15])
        self.least = dice.randint(1, len(self.nodes))
        self.loss, self.delay = dice.choice([0, 0, 0.1, 0.5]), dice.choice([0.01, 0.5, 3])
        self.troubles = troubles or [
            *dice.sample(FAULTS, dice.randint(1, 4)),
            *dice.sample(COMMANDS, dice.randint(1, 3)),
        ]
        self.cut_until = {}  # By (from, to), so that a cut can be one way.
        self.off_until = dict.fromkeys(self.nodes, 0)
        self.mail, self.stamps = [], itertools.count()
        self.side = self.nodes[1:]
        self.now = 0
        self.launches = [Launch(self.spec_for(self.nodes, 1), 0)]
        self.records = {name: Record(self.launches[0].spec, self.launches[0]) for name in self.nodes}
        self.declared_dead = {}  # Launches, with who reported so.
        self.attempts_run = set()

    def spec_for(self, members, first_attempt):
        count = self.random.randint(min(self.least, len(members)), len(members))
        return {
            "format": 1, "id": "run", "created": 0, "launched": self.now, "first_attempt": first_attempt,
            "former_members": self.nodes, "members": members, "coordinator": members[0],
            "workers": self.random.sample(members, count),
            "compute_nodes": {name: {"procs": 1} for name in members},
            "sizes": list(range(min(self.least, count), count + 1)),
            "restarts": self.restarts, "failure_timeout": TIMEOUT, "stop_grace": self.grace, "stall_timeout": None,
            "isolation_limit": isolation_limit(TIMEOUT, self.grace), "history": [], "after_done": None,
            "progress": None, "queue": None, "admission": None,
        }  # fmt: skip

    def run(self, seconds):
        """Gives the promise that was broken, if any."""
        while self.now < seconds:
            self.now += TICK
            if self.random.random() < 0.08:
                self.begin(getattr(self, self.random.choice(self.troubles))())
            while self.mail and self.mail[0][0] <= self.now:
                heapq.heappop(self.mail)[2]()
            for launch in self.launches:
                self.tick(launch)
            living = {(each, s.attempt) for each in self.launches for s in each.supervisors.values() if s.ranks_until}
            self.attempts_run |= living
            if len(living) > 1:
                return "two gangs"
            for launch, _ in living:
                if launch in self.declared_dead:
                    return self.declared_dead[launch]
        return None

    def later(self, seconds, action):
        heapq.heappush(self.mail, (self.now + seconds, next(self.stamps), action))

    def begin(self, command):
        """A command yields how long its next step is away."""
        if command and (seconds := next(command, None)) is not None:
            self.later(seconds, lambda: self.begin(command))

    def tick(self, launch):
        if launch.has_coordinator:
            launch.handle(decisions.Tick(), self.now)
            launch.has_coordinator = launch.state.phase != "over" or self.now - launch.state.since <= TIMEOUT
        for each in launch.supervisors.values():
            if not each.is_gone:
                each.tick(self.now)
                if (self.now % 1 == 0 or each.is_gone) and self.now >= each.frozen_until:
                    heartbeat = each.report(), each.echo, self.now
                    self.send(each.name, launch.spec["coordinator"], self.receive_heartbeat, launch, each, *heartbeat)

    def send(self, sender, receiver, handle, *message):
        is_lost = self.cut_until.get((sender, receiver), 0) > self.now or self.random.random() < self.loss
        if not is_lost or sender == receiver:
            self.later(self.random.uniform(0, self.delay), lambda: handle(*message))

    def receive_heartbeat(self, launch, supervisor, report, echo, sent_at):
        if launch.has_coordinator:
            if echo is not None:
                launch.handle(decisions.Heartbeat(supervisor.name, report, echo), self.now)
            desired = None if echo is None else launch.desired()
            ttl = TIMEOUT if echo is None else state.time_to_live(supervisor.name, launch.state, self.now)
            reply = supervisor, desired, sent_at, ttl, self.now
            self.send(launch.spec["coordinator"], supervisor.name, self.acknowledge, *reply)

    def acknowledge(self, supervisor, desired, sent_at, ttl, clock):
        is_in_order = sent_at > supervisor.confirmed_at and clock >= (supervisor.echo or 0)
        if is_in_order and self.now >= supervisor.frozen_until and not supervisor.is_gone:
            supervisor.desired, supervisor.confirmed_at = desired or supervisor.desired, sent_at
            supervisor.expires_at, supervisor.echo, supervisor.last_contact = sent_at + ttl, clock, self.now
            if desired and desired["action"] == "exit":
                supervisor.verdict_at = supervisor.verdict_at or self.now

    # Faults

    def victim(self):
        return self.random.choice(list(self.launches[-1].supervisors.values()))

    def a_while(self):
        return self.now + self.random.choice([2, TIMEOUT - 1, TIMEOUT, 2 * TIMEOUT, 60])

    def some_nodes(self):
        """Often the same again, so that a command comes from one side of a cut."""
        if self.random.random() < 0.5:
            self.side = self.random.sample(self.nodes, self.random.randint(1, len(self.nodes)))
        return self.side

    def rank(self):
        if (victim := self.victim()).ranks_until:
            victim.failures, victim.failed_at = [causes.cause("signal", victim.name, "killed")], self.now

    def finish(self):
        """All ranks but one, which may still be saving."""
        working = [each for each in self.launches[-1].supervisors.values() if each.ranks_until == math.inf]
        for each in working[1:] or self.random.choice([[], [], working]):
            if not each.failures:
                each.ranks_until, each.phase, each.has_succeeded = None, "ended", True

    def cut(self, is_one_way=False):
        side, until = self.some_nodes(), self.a_while()
        for pair in itertools.permutations(self.nodes, 2):
            if (pair[0] in side) != (pair[1] in side) and (not is_one_way or pair[0] in side):
                self.cut_until[pair] = until

    def one_way(self):
        self.cut(is_one_way=True)

    def freeze(self):
        self.victim().frozen_until = self.a_while()

    def power(self):
        self.switch_off(self.victim().name, self.a_while())

    def coordinator(self):
        self.launches[-1].has_coordinator = False

    def switch_off(self, name, until):
        self.off_until[name] = max(self.off_until[name], until)
        self.records[name].has_rebooted = True
        self.kill_daemons(name)

    def kill_daemons(self, name):
        if launch := self.records[name].launch:
            launch.supervisors[name].is_gone, launch.supervisors[name].ranks_until = True, None
            launch.has_coordinator &= name != launch.spec["coordinator"]

    # Commands, each from a machine that reaches only some nodes. The others hear nothing of it.

    def answering(self, names):
        return [name for name in names if self.off_until[name] <= self.now]

    def look(self, reached, spec=None):
        if not (node_views := {name: self.records[name].view_of(name, self.now) for name in self.answering(reached)}):
            return None
        spec = spec or self.records[max(node_views, key=lambda name: precedence(node_views[name]))].spec
        silent = {name: NodeError("silent") for name in nodes_concerned(spec, node_views) if name not in node_views}
        return summarise(spec, node_views, {}, silent, self.now)

    def stop_on(self, names, first_attempt, grace):
        names = [name for name in self.answering(names) if self.records[name].spec["first_attempt"] <= first_attempt]
        records = {name: self.records[name] for name in names}
        for name, record in records.items():
            record.stop_requested = True
            if record.launch:
                record.launch.supervisors[name].stop_grace = grace
        for _ in range(grace + 45):
            if not any(each.view_of(name, self.now)["supervisor_alive"] for name, each in records.items()):
                break
            yield 1
        for name in self.answering(names):
            if self.records[name] is records[name]:
                self.kill_daemons(name)
                records[name].stopped_at = records[name].stopped_at or self.now

    def stop(self):
        if run := self.look(reached := self.some_nodes()):
            yield from self.stop_on(reached, run.spec["first_attempt"], self.random.choice([0, 60]))
        for _ in range(30):
            if (run := self.look(reached)) and run.state == "stopped" and not run.fence.may_be_superseded:
                self.declared_dead |= dict.fromkeys(self.launches, "ranks of a stopped run")
                return
            yield 1

    def clean(self):
        if (run := self.look(self.some_nodes())) and not run.may_be_alive:
            self.declared_dead |= dict.fromkeys(self.launches, "ranks of a cleaned run")

    def two_restarts(self):
        self.begin(self.restart())
        return self.restart()

    def forced_restart(self):
        """What the user says is true: the others are off, until the restart is through."""
        reached = self.answering(self.some_nodes())
        for name in set(self.nodes) - set(reached):
            self.switch_off(name, self.now + 10)
        self.least = min(self.least, len(reached) or 1)
        return self.restart(reached, force_until=self.now + 10)

    def restart(self, reached=None, force_until=None):
        run = self.look(reached := reached or self.some_nodes())
        if not run or run.state in ("running", "starting"):
            return
        try:
            force_until or takeover.require_proof(run)
            spec = self.spec_for(
                self.random.sample(list(run.node_views), self.random.randint(1, len(run.node_views))),
                run.next_attempt,
            )
            yield self.random.uniform(0, 2)
            yield from self.stop_on(list(run.node_views), run.spec["first_attempt"], 0)
            stopped = self.look(list(run.node_views), run.spec)
            if not stopped or takeover.is_overtaken(run, stopped):
                return
            force_until or takeover.require_proof(stopped)
        except ClusterctlError:
            return
        yield 0 if force_until else stopped.fence.seconds_left
        for name in stopped.node_views:
            yield self.random.uniform(0, 0.5)
            record, expected = self.records[name], takeover.expected_launches(run, name)
            if not self.answering([name]) or [record.spec["first_attempt"], record.latest] not in expected:
                return
            record.successors, record.stopped_at = (*record.successors, spec), None
        if not force_until or self.now < force_until:
            yield from self.install(spec)

    def install(self, spec):
        records = {}
        for name in spec["members"]:
            yield self.random.choice([0, 0, 0, 0.5, 5])
            old = self.records[name]
            is_overtaken = old.spec["first_attempt"] >= spec["first_attempt"] or old.latest > spec["first_attempt"]
            if is_overtaken or not self.answering([name]) or old.view_of(name, self.now)["supervisor_alive"]:
                return
            records[name] = self.records[name] = Record(spec)
        if all(self.answering([name]) and self.records[name] is each for name, each in records.items()):
            self.launches.append(launch := Launch(spec, self.now))
            for name, record in records.items():
                record.launch, record.has_rebooted, record.stopped_at = launch, False, None
                launch.supervisors[name].stop_grace = 0 if record.stop_requested else None
