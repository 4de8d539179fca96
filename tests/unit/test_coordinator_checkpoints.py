"""The coordinator's rules, on the reports of real checkpoint managers."""

import pytest

from checkpoint_ring import SteppedRing
from clusterctl.node.run.checkpoints.upload.uploader import Uploader
from clusterctl.node.run.coordinator import decisions, state, takeover
from clusterctl.node.run.coordinator.heartbeats import Heartbeat
from simulated_nodes import IDLE
from simulation import World

WORKING = {"phase": "working", "all_started": True}
ENDED = WORKING | {"phase": "ended"}
SUCCEEDED = ENDED | {"all_succeeded": True}
SPEC = World(0, has_failover=True).spec_for(["a"], 1) | {
    "members": list("abcdef"),
    "workers": list("abcd"),
    "compute_nodes": {node: {"procs": 1} for node in "abcdef"},
    "sizes": [4],
    "restarts": 3,
    "failure_timeout": 15,
    "wait_for_nodes": 100,
}


class Run:
    def __init__(self, ring, writers="abcd"):
        self.ring, self.now, self.state = ring, 0, state.first_state(SPEC, 0)
        self.hear("abcdef", 2)
        ring.begin(*"abcd")
        for step in (1, 2, 3):
            for node in writers:
                ring.write(node, f"step{step}/{node}.pt", b"x" * (2 << 20))
            ring.wait(3)
        self.hear("abcdef", 2, **WORKING)
        assert self.state.attempt.ledger["safe"] == "step3"

    def hear(self, nodes, seconds, **report):
        for self.now in range(self.now + 1, self.now + 1 + seconds):  # noqa: B020
            for node in nodes:
                checkpoints = self.ring.checkpoint_managers[node].report()
                own = {"synced": [self.state.term, self.state.decision], "checkpoints": checkpoints}
                own["checked_for"] = self.state.lost.get(node)
                self.state, _ = decisions.step(self.state, Heartbeat(node, IDLE | report | own), self.now)
            self.state, _ = decisions.step(self.state, decisions.Tick(), self.now)

    def elect(self, node):
        election = {"term": 2, "run": state.run_status(self.state), "fence_seconds": 3}
        self.state = takeover.inherited_state(SPEC, node, election, self.now, self.now)


@pytest.fixture
def rings(tmp_path, monkeypatch):
    made = []

    def make(**options):
        made.append(ring := SteppedRing(tmp_path, monkeypatch, **options))
        ring.join(*"abcdef")
        return ring

    yield make
    made[0].close()


@pytest.mark.parametrize(
    ("gone", "writers", "is_shared", "is_elected", "awaited"),
    [
        ("bc", "abcd", False, False, "bc"),
        ("ad", "abcd", False, True, "ad"),
        ("bd", "abcd", False, False, ""),
        ("bc", "a", False, False, ""),
        ("ab", "abcd", True, True, ""),
    ],
)
def test_spares_do_not_replace_nodes_that_have_every_copy_of_a_part(
    rings, gone, writers, is_shared, is_elected, awaited
):
    run = Run(rings(is_shared=is_shared), writers)
    if is_elected:
        run.elect("c")
    run.hear(sorted(set("abcdef") - set(gone)), 20, **ENDED)
    assert sorted(run.state.waiting["nodes"] if run.state.waiting else "") == list(awaited)
    assert run.state.attempt.number == (1 if awaited else 2)


@pytest.mark.parametrize(("answering", "seconds", "workers"), [("abdef", 3, "abed"), ("adef", 100, "aefd")])
def test_that_wait_ends_when_one_of_them_is_back_or_the_time_is_up(rings, answering, seconds, workers):
    run = Run(rings())
    run.hear("adef", 20, **ENDED)
    run.hear(answering, seconds, **ENDED)
    assert (run.state.attempt.number, run.state.attempt.workers) == (2, tuple(workers))


@pytest.mark.parametrize("answering", ["abcdef", "bcdef"])
def test_an_election_during_the_last_upload_keeps_the_success(rings, monkeypatch, answering):
    ring = rings()
    monkeypatch.setattr(Uploader, "_run", lambda self: None)  # So the upload never ends.
    for manager in ring.checkpoint_managers.values():
        manager._uploader = Uploader(manager._folder, manager._store, None)
    run = Run(ring)
    for manager in ring.checkpoint_managers.values():
        manager.end(is_clean=True)
    ring.wait(3)
    run.hear("abcdef", 3, **SUCCEEDED)
    assert run.state.phase == "ending"
    run.elect("b")
    run.hear(answering, 20, **SUCCEEDED)
    assert run.state.verdict == "succeeded"
    if "a" in answering:
        assert (run.state.phase, run.state.attempt.ledger["upload"]["current"]["name"]) == ("ending", "step3")
    else:
        assert run.state.phase == "over"
