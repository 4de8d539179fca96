import errno
import json
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.run.coordinator import decisions, state
from clusterctl.node.run.coordinator.heartbeats import Heartbeat
from clusterctl.node.run.election import rules
from clusterctl.node.run.election.elector import Elector
from clusterctl.node.run.model import quorum
from clusterctl.node.run.record import ballot_file
from clusterctl.node.run.record.folder import RunFolder
from simulated_nodes import IDLE, TIMEOUT
from simulation import World

NODE_SETS = st.sets(st.sampled_from("abcdef"))
VOTERS = st.lists(NODE_SETS.filter(bool).map(sorted), min_size=1, max_size=2)
SPEC = World(0, has_failover=True).spec_for(["a"], 1) | {
    "members": list("abc"),
    "workers": list("abc"),
    "compute_nodes": {node: {"procs": 1} for node in "abc"},
    "addresses": dict.fromkeys("abc", "192.0.2.1"),
    "plan": {"node": "a"},
}
RUN = state.run_status(state.first_state(SPEC, 0)) | {"voters": [list("abc")]}
BALLOT = rules.first_ballot("c", 1) | {"run": RUN}
READY = rules.Condition(quiet_for=TIMEOUT + 1, is_willing=True, has_rebooted=False)


@given(VOTERS, NODE_SETS)
def test_whoever_can_elect_leaves_too_few_to_elect_or_decide(voters, side):
    others = set("abcdef") - side
    assert quorum.can_elect(voters, side) <= quorum.can_decide(voters, side)
    assert not (quorum.can_elect(voters, side) and quorum.can_decide(voters, others))


@given(VOTERS, st.fixed_dictionaries(dict.fromkeys("abcdef", st.integers(0, 5))))
def test_a_lease_counts_from_the_latest_time_since_which_enough_were_heard(voters, heard_at):
    def is_enough(since):
        return quorum.can_decide(voters, [node for node, at in heard_at.items() if at >= since])

    assert quorum.confirmed_at(voters, heard_at.get) == max(filter(is_enough, range(6)))


def ask(ballot, candidate, asks, condition=READY, run=RUN):
    theirs = BALLOT | {"run": run}
    asked = rules.request(candidate, rules.as_candidate(theirs) if asks == rules.VOTE else theirs, asks)
    ballot, reply = rules.answer(rules.with_news(ballot, asked), asked, condition, TIMEOUT)
    return ballot, reply["is_granted"]


def test_a_pre_vote_changes_nothing_and_a_term_has_one_vote():
    assert ask(BALLOT, "a", rules.PRE_VOTE) == (BALLOT, True)
    ballot, is_granted = ask(BALLOT, "a", rules.VOTE)
    assert is_granted and (ballot["term"], ballot["voted_for"], ballot["coordinator"]) == (2, "a", None)
    assert [ask(ballot, candidate, rules.VOTE)[1] for candidate in "ab"] == [True, False]


@pytest.mark.parametrize("asks", [rules.PRE_VOTE, rules.VOTE])
def test_who_is_refused(asks):
    assert not ask(BALLOT, "a", asks, READY._replace(quiet_for=TIMEOUT - 1))[1]
    assert not ask(BALLOT, "a", asks, READY._replace(is_willing=False))[1]
    assert not ask(BALLOT | {"run": RUN | {"serial": 1}}, "a", asks)[1]
    assert not ask(BALLOT | {"run": (ended := RUN | {"ended": 1})}, "a", asks, run=ended)[1]


def test_a_verdict_is_told_only_once_half_of_the_voters_have_it_on_disk():
    def hear(run, nodes, **report):
        for node in nodes:
            run, _ = decisions.step(run, Heartbeat(node, IDLE | report), 0)
        return run

    run = hear(hear(state.first_state(SPEC, 0), "abc"), "abc", phase="ended", all_succeeded=True)
    run, _ = decisions.step(run, decisions.Tick(), 0)
    stored = {"phase": "ended", "all_succeeded": True, "synced": [1, run.decision]}
    assert [hear(run, nodes, **stored).phase for nodes in ("", "a", "ab")] == ["concluding", "concluding", "over"]


def test_a_ballot_that_a_full_disk_cost_is_not_left_outdated_and_is_written_once_there_is_room(tmp_path):
    folder, server = RunFolder(tmp_path), SimpleNamespace(port=1, handle=lambda *_: None)
    with mock.patch("clusterctl.node.run.election.elector.in_thread"):
        elector = Elector(folder, SPEC, BALLOT, mock.Mock(), server, None, None, has_rebooted=False)
    elector.note(RUN | {"serial": 1, "decision": 1})
    assert folder.term_file.exists()
    with mock.patch.object(ballot_file, "write_json", side_effect=OSError(errno.ENOSPC, "full")):
        elector.note(RUN | {"serial": 2, "decision": 2})
    assert not folder.term_file.exists()
    elector.note(RUN | {"serial": 2, "decision": 2})
    assert json.loads(folder.term_file.read_text())["ballot"]["run"]["decision"] == 2
