"""A supervisor's part in elections: it keeps the ballot, answers candidates, and stands when no coordinator answers."""

from __future__ import annotations

import contextlib
import queue
import random
import ssl
import threading
import time
from typing import Any, BinaryIO, Callable, NamedTuple

from clusterctl.node import messages
from clusterctl.node.deadlines import in_thread
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.election import rules
from clusterctl.node.run.election.rules import News, Reply, Request
from clusterctl.node.run.model import quorum
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import Ballot, CoordinatorStatus, ElectionResult
from clusterctl.node.run.record import ballot_file
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc import peer_server
from clusterctl.node.run.rpc.coordinator_client import CoordinatorClient

_DIAL_SECONDS = 3.0
_POLL_SECONDS = 0.1


class NoQuorum(NamedTuple):
    """What the last round that failed has shown."""

    missing: list[str]
    is_first: bool  # Of the nodes that answered, so it is the one to send a notice.
    may_go_on_elsewhere: bool  # The nodes that do not answer are enough for that, if they are only cut off.
    abandoned_since: float | None  # Since then, too many nodes for any election are up and have no supervisor.


class _Round(NamedTuple):
    replies: dict[str, Reply]
    refusing: set[str]
    relaunched: set[str]


class Elector:
    def __init__(
        self,
        folder: RunFolder,
        spec: Spec,
        ballot: Ballot,
        client: CoordinatorClient,
        server: peer_server.PeerServer,
        context: ssl.SSLContext,
        start_coordinator: Callable[[ElectionResult], int],
        has_rebooted: bool,
    ) -> None:
        self.ballot = ballot
        self.no_quorum: NoQuorum | None = None
        self.is_retiring = False
        self._folder, self._spec, self._client, self._context = folder, spec, client, context
        self._node, self._port = spec["plan"]["node"], server.port
        self._start_coordinator = start_coordinator
        self._has_rebooted = has_rebooted
        self._ports: dict[str, int] = {}  # A caller's own word is newer than the status.
        self._settling_until = self._stands_at = 0.0
        self._is_forgotten = False  # The disk had no room for the ballot.
        self._lock = threading.RLock()
        server.handle("election", self._serve)
        in_thread(self._watch)

    @property
    def has_rebooted(self) -> bool:
        return self._has_rebooted and not self._client.has_had_orders

    def peers(self) -> dict[str, tuple[str, int]]:
        ports = {**(run["ports"] if (run := self.ballot["run"]) else {}), **self._ports}
        return {node: (self._spec["addresses"][node], port) for node, port in ports.items() if node != self._node}

    def note(self, run: CoordinatorStatus) -> None:
        """A status from the coordinator."""
        if run is not self.ballot["run"]:
            self._hear({"term": run["term"], "coordinator": None, "run": run})

    def _hear(self, news: News) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._adopt(rules.with_news(self.ballot, news), may_forget=True)

    def _adopt(self, new: Ballot, may_forget: bool = False) -> None:
        old = self.ballot
        if rules.essentials(new) != rules.essentials(old) or self._is_forgotten:
            try:
                ballot_file.write(self._folder, self._spec, new, self._port)
                self._is_forgotten = False
            except OSError:
                if not may_forget:
                    raise
                ballot_file.forget(self._folder)
                self._is_forgotten = True
        if (new["term"], new["coordinator"]) != (old["term"], old["coordinator"]):
            self._client.redirect(rules.address_of(new, self._spec["addresses"]))
        if new["coordinator"] and new["coordinator"] != old["coordinator"]:
            self._settle()
        self.ballot = new

    def _settle(self) -> None:
        self._settling_until = time.monotonic() + rules.SETTLE_SECONDS
        self._postpone_standing()

    def _postpone_standing(self) -> None:
        """Nodes that voted together would otherwise stand together, and split the next vote too."""
        delay = rules.retry_delay(len(self._spec["members"]), random.random())
        self._stands_at = max(time.monotonic(), self._settling_until) + delay

    def _serve(self, message: Any, stream: BinaryIO) -> None:
        self._ports[message["node"]] = message["port"]
        messages.send(stream, self._answer(message))

    def _answer(self, asked: Request) -> Reply:
        with self._lock:
            self._hear(asked)
            is_settling = asked["asks"] == rules.PRE_VOTE and time.monotonic() < self._settling_until
            is_willing = not (self.is_retiring or is_settling or self._folder.stop_file.exists())
            condition = rules.Condition(self._quiet_for(), is_willing, self.has_rebooted)
            ballot, reply = rules.answer(self.ballot, asked, condition, self._spec["failure_timeout"])
            self._adopt(ballot, may_forget=ballot is self.ballot)  # A node that cannot write does not vote.
            if reply["is_granted"] and asked["asks"] == rules.VOTE:
                self._settle()
            return reply

    def _quiet_for(self) -> float:
        return time.monotonic() - self._client.heard_at

    def _watch(self) -> None:
        spec = self._spec
        while not self.is_retiring:
            run = self.ballot["run"]
            if not run or not rules.is_time_to_stand(self._node, spec, run, self._quiet_for(), self.has_rebooted):
                self.no_quorum = None
                time.sleep(max(spec["failure_timeout"] - self._quiet_for(), _POLL_SECONDS))
            elif time.monotonic() < self._stands_at:
                time.sleep(_POLL_SECONDS)
            else:
                with contextlib.suppress(OSError, Refusal):  # The disk is full, or the coordinator did not start.
                    self._stand()
                self._postpone_standing()

    def _stand(self) -> None:
        before = self.ballot
        if self._missing(poll := self._ask_all(rules.PRE_VOTE)):
            self._note_no_quorum(poll)
            return
        with self._lock:
            if self.ballot["term"] != before["term"] or time.monotonic() < self._settling_until:
                return
            self._adopt(candidate := rules.as_candidate(self.ballot))
        votes = self._ask_all(rules.VOTE)
        if self._missing(votes) or self.ballot["term"] != candidate["term"] or self._run["ended"]:
            return
        wait = rules.fence_seconds(votes.replies, self._spec["failure_timeout"])
        port = self._start_coordinator({"term": candidate["term"], "run": self._run, "fence_seconds": wait})
        self._folder.note("elected", term=candidate["term"], votes=sorted(votes.replies))
        self._hear({"term": candidate["term"], "coordinator": [self._node, port], "run": None})
        self._ask_all(None)

    @property
    def _run(self) -> CoordinatorStatus:
        """A node stands only once it has one."""
        run = self.ballot["run"]
        assert run
        return run

    def _missing(self, poll: _Round) -> list[str]:
        return rules.missing(self._run, self._spec["compute_nodes"], poll.replies, poll.relaunched)

    def _note_no_quorum(self, poll: _Round) -> None:
        nodes, voters = self._spec["compute_nodes"].keys(), self._run["voters"]
        is_abandoned = not quorum.can_elect(voters, nodes - poll.refusing - poll.relaunched)
        silent = nodes - poll.replies.keys() - poll.refusing
        may_go_on = quorum.can_decide(voters, silent) and len(silent) >= min(self._spec["sizes"])
        since = (self.no_quorum and self.no_quorum.abandoned_since) or time.monotonic()
        first = next(node for node in self._spec["members"] if node in poll.replies)
        absent = [node for node in self._missing(poll) if node not in poll.replies]
        self.no_quorum = NoQuorum(absent, first == self._node, may_go_on, since if is_abandoned else None)

    def _ask_all(self, asks: str | None) -> _Round:
        """Returns once it has won, so that a dead node is not waited for."""
        asked = rules.request(self._node, self.ballot, asks)
        poll = _Round({self._node: self._answer(asked)}, set(), set())
        outcomes: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()

        def ask(node: str, address: tuple[str, int]) -> None:
            message = {**asked, "kind": "election", "port": self._port}
            try:
                outcomes.put((node, peer_server.ask(address, self._context, message, _DIAL_SECONDS)))
            except (OSError, Refusal) as error:
                outcomes.put((node, error))

        for _ in [in_thread(ask, *peer) for peer in self.peers().items()]:
            node, outcome = outcomes.get()
            if isinstance(outcome, ConnectionRefusedError):
                poll.refusing.add(node)
            elif isinstance(outcome, ssl.SSLCertVerificationError):
                poll.relaunched.add(node)
            elif not isinstance(outcome, Exception):
                self._hear(outcome)
                poll.replies[node] = outcome
            is_certain = any(each["is_granted"] and each["has_stayed_up"] for each in poll.replies.values())
            if is_certain and not self._missing(poll):
                break
        return poll
