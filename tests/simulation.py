"""A run's nodes, and people who stop, restart and clean it, on a network that misbehaves and with clocks that drift.

Every decision is made by the real rules. Only the processes, the disks and the network are modelled.
"""

import heapq
import itertools
import math
import random

from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.node.run.coordinator import decisions
from clusterctl.node.run.election import rules as election
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.timing import isolation_limit
from clusterctl.runs.ssh import takeover
from clusterctl.runs.status.fencing import nodes_concerned, precedence
from clusterctl.runs.status.view import summarise
from simulated_nodes import TIMEOUT, Coordinator, Launch, Record

TICK = 0.5
DRIFT = 0.005  # Ten times what NTP may add to a clock's rate.
FAULTS = ("rank", "finish", "cut", "one_way", "freeze", "power", "blackout", "coordinator", "frozen_coordinator")
COMMANDS = ("restart", "two_restarts", "forced_restart", "stop", "clean")


class World:
    """Each seed has only some kinds of trouble, so that rare sequences of them come up."""

    def __init__(self, seed, troubles=None, has_failover=None):
        self.random = dice = random.Random(seed)
        self.nodes = list("abcde"[: dice.randint(2, 5)])
        self.restarts, self.grace = dice.choice([0, 50]), dice.choice([0, 4, 15])
        self.has_failover = dice.random() < 0.7 and bool(self.restarts) if has_failover is None else has_failover
        self.restarts = 50 if has_failover else self.restarts
        self.least = dice.randint(1, len(self.nodes))
        self.loss, self.delay = dice.choice([0, 0, 0.1, 0.5]), dice.choice([0.01, 0.5, 3])
        self.troubles = troubles or [
            *dice.sample(FAULTS, dice.randint(1, 4)),
            *dice.sample(COMMANDS, dice.randint(1, 3)),
        ]
        # Safety must not depend on how soon nodes vote. With the real time-out, a tick hides a wait that is too short.
        self.election_timeout = dice.choice([TIMEOUT, TIMEOUT, 1.2])
        self.is_launch_troubled = dice.random() < 0.2
        self.cut_until = {}  # By (from, to), so that a cut can be one way.
        self.off_until = dict.fromkeys(self.nodes, 0)
        self.mail, self.stamps = [], itertools.count()
        self.side = self.nodes[1:]
        self.now = 0
        self.clocks = {name: self.new_clock() for name in self.nodes}
        self.launches = [Launch(self.spec_for(self.nodes, 1), self.clocks)]
        self.records = {name: Record(self.launches[0].spec, self.launches[0]) for name in self.nodes}
        self.declared_dead = {}  # Launches, with who reported so.
        self.attempts_run = set()
        self.living = set()
        self.broken = None

    def new_clock(self):
        start, rate = self.random.uniform(1, 1000), 1 + self.random.uniform(-DRIFT, DRIFT)
        return lambda: start + rate * self.now

    def spec_for(self, members, first_attempt):
        has_head = len(members) > self.least and self.random.random() < 0.25
        compute_nodes = members[has_head:]
        count = self.random.randint(min(self.least, len(compute_nodes)), len(compute_nodes))
        return {
            "format": 1, "id": "run", "created": 0, "launched": self.now, "first_attempt": first_attempt,
            "former_members": self.nodes, "members": members, "coordinator": members[0],
            "workers": self.random.sample(compute_nodes, count),
            "compute_nodes": {name: {"procs": 1} for name in compute_nodes},
            "sizes": list(range(min(self.least, count), count + 1)),
            "restarts": self.restarts, "failure_timeout": TIMEOUT, "stop_grace": self.grace, "stall_timeout": None,
            "isolation_limit": isolation_limit(TIMEOUT, self.grace), "history": [], "after_done": None,
            "progress": None, "queue": None, "admission": None, "checkpoints": None,
            "has_failover": self.has_failover, "wait_for_nodes": 3600 if self.has_failover else 4 * TIMEOUT,
            "election_timeout": self.election_timeout,
        }  # fmt: skip

    def run(self, seconds):
        """Gives the promise that was broken, if any."""
        while self.now < seconds:
            self.now += TICK
            is_time = self.is_launch_troubled or self.attempts_run
            if self.troubles and is_time and self.random.random() < 0.08:
                self.begin(getattr(self, self.random.choice(self.troubles))())
            while self.mail and self.mail[0][0] <= self.now:
                heapq.heappop(self.mail)[2]()
            for launch in self.launches:
                self.tick(launch)
            supervisors = ((launch, each) for launch in self.launches for each in launch.supervisors.values())
            self.living = living = {(launch, (s.attempt, s.attempt_term)) for launch, s in supervisors if s.ranks_until}
            self.attempts_run |= living
            if self.broken:
                return self.broken
            if len(living) > 1:
                return "two gangs"
            for launch, _ in living:
                if launch in self.declared_dead:
                    return self.declared_dead[launch]
        for launch in self.launches:
            if len({each.state.verdict for each in launch.coordinators.values() if each.state.phase == "over"}) > 1:
                return "two verdicts"
        numbers = {(launch, number) for launch, (number, _) in self.attempts_run}
        return "two attempts with one number" if len(numbers) < len(self.attempts_run) else None

    def later(self, seconds, action):
        heapq.heappush(self.mail, (self.now + seconds, next(self.stamps), action))

    def begin(self, command):
        """A command yields how long its next step is away."""
        if command and (seconds := next(command, None)) is not None:
            self.later(seconds, lambda: self.begin(command))

    def tick(self, launch):
        for each in launch.coordinators.values():
            if each.can_act:
                each.handle(decisions.Tick())
        for each in launch.supervisors.values():
            if each.is_gone:
                continue
            each.tick()
            if each.ballot["coordinator"] and ((self.now % 1 == 0 and each.can_act) or each.is_gone):
                node, term = each.ballot["coordinator"]
                heartbeat = each, each.link, each.clock(), each.report(), each.echo
                self.send(each.name, node, self.receive_heartbeat, launch.coordinators[term], *heartbeat)
            if each.clock() < each.settling_until and each.stands_at <= each.settling_until:
                self.postpone_standing(each)
            if each.can_act and each.wants_to_stand:
                self.begin(self.stand(launch, each))

    def send(self, sender, receiver, handle, *message):
        is_lost = self.cut_until.get((sender, receiver), 0) > self.now or self.random.random() < self.loss
        # Now and then, a message is held up for longer than any time-out.
        delay = 4 * TIMEOUT if self.delay > 1 and self.random.random() < 0.02 else self.delay
        if not is_lost or sender == receiver:
            self.later(self.random.uniform(0, delay), lambda: handle(*message))

    def receive_heartbeat(self, coordinator, supervisor, link, sent_at, report, echo):
        # A connection keeps its messages in order.
        if sent_at > coordinator.newest.get(supervisor.name, 0):
            coordinator.newest[supervisor.name] = sent_at
            if reply := coordinator.reply_to(supervisor.name, report, echo):
                was_idle = echo is None or report["phase"] == "ended"
                self.send(coordinator.node, supervisor.name, supervisor.acknowledge, link, sent_at, was_idle, *reply)

    def stand(self, launch, own):
        own.stands_at, term = math.inf, own.ballot["term"]
        replies = yield from self.ask_all(launch, own, election.PRE_VOTE)
        if replies and own.ballot["term"] == term and own.clock() >= own.settling_until:
            own.adopt(election.as_candidate(own.ballot))
            replies = yield from self.ask_all(launch, own, election.VOTE)
            if replies and own.ballot["term"] == (term := term + 1) and not own.ballot["run"]["ended"]:
                self.broken = "two coordinators in a term" if term in launch.coordinators else self.broken
                fence = election.fence_seconds(replies, TIMEOUT)
                succession = {"term": term, "run": own.ballot["run"], "fence_seconds": fence}
                launch.kill_coordinator_on(own.name)
                launch.coordinators[term] = Coordinator(launch.spec, own.name, own.clock, succession)
                own.hear({"term": term, "coordinator": [own.name, term], "run": None})
                yield from self.ask_all(launch, own, None)
        self.postpone_standing(own)

    def postpone_standing(self, own):
        delay = election.retry_delay(len(own.spec["members"]), self.random.random())
        own.stands_at = max(own.clock(), own.settling_until) + delay

    def ask_all(self, launch, own, asks):
        """Gives the replies, if they are a win."""
        asked = election.request(own.name, own.ballot, asks)
        replies, is_open = {own.name: own.answer(asked)}, True

        def receive_request(name):
            if launch.supervisors[name].can_act:
                self.send(name, own.name, receive_reply, name, launch.supervisors[name].answer(asked))

        def receive_reply(name, reply):
            if is_open and own.can_act:
                own.hear(reply)
                replies[name] = reply

        for name in sorted(launch.supervisors.keys() - {own.name}):
            self.send(own.name, name, receive_request, name)
        for _ in range(12):
            yield TICK
            if not (missing := election.missing(own.ballot["run"], launch.spec["compute_nodes"], replies, ())):
                break
        is_open = False
        return own.can_act and not missing and replies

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
            victim.failures, victim.failed_at = [causes.cause("signal", victim.name, "killed")], victim.clock()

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
        victim = self.victim()
        victim.frozen_until = victim.clock() + self.a_while() - self.now

    def power(self):
        self.switch_off(self.victim().name, self.a_while())

    def blackout(self):
        for name in self.some_nodes():
            self.switch_off(name, self.a_while())

    def coordinator(self):
        for each in self.launches[-1].coordinators.values():
            each.is_alive = False

    def frozen_coordinator(self):
        for each in self.launches[-1].coordinators.values():
            each.frozen_until = each.clock() + self.a_while() - self.now

    def switch_off(self, name, until):
        self.off_until[name] = max(self.off_until[name], until)
        self.records[name].has_rebooted = True
        self.kill_daemons(name)
        self.later(until - self.now + self.random.uniform(0, 5), lambda: self.boot(name))

    def boot(self, name):
        record = self.records[name]
        if self.answering([name]) and record.has_boot_hook(name) and record.launch.supervisors[name].is_gone:
            record.launch.supervisors[name] = record.launch.supervisors[name].after_reboot()
            record.has_rebooted = False

    def kill_daemons(self, name):
        if launch := self.records[name].launch:
            launch.supervisors[name].is_gone, launch.supervisors[name].ranks_until = True, None
            launch.kill_coordinator_on(name)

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
        # The one limit of --force that the manual states: the run had already gone on without all of these.
        for launch in self.launches:
            runs = (each.stored["run"] for each in launch.supervisors.values() if each.name not in reached)
            forced = launch.spec["compute_nodes"].keys() & reached
            if any(run and run["voters"] and forced <= run["lost"].keys() for run in runs):
                return None
        for name in set(self.nodes) - set(reached):
            self.switch_off(name, self.now + 10)
        self.least = min(self.least, len(reached) or 1)
        return self.restart(reached, force_until=self.now + 10)

    def restart(self, reached=None, force_until=None):
        run = self.look(reached := reached or self.some_nodes())
        if not run or run.state in ("running", "starting") or not run.node_views.keys() & run.spec["compute_nodes"]:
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
            self.launches.append(launch := Launch(spec, self.clocks))
            for name, record in records.items():
                record.launch, record.has_rebooted, record.stopped_at = launch, False, None
                launch.supervisors[name].stop_grace = 0 if record.stop_requested else None
