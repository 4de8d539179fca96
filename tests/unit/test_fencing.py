"""What a record that version 1 wrote lets us prove about a node that does not answer."""

import math

import pytest

from clusterctl.errors import NodeError
from clusterctl.node.run.record import inspection
from clusterctl.node.run.record.migration import load_record
from clusterctl.runs.status.fencing import can_start_an_attempt
from clusterctl.runs.status.view import summarise
from harness import FIXTURES

STORED = load_record(FIXTURES / "format-1/run/node2/status.json")
SPEC = load_record(FIXTURES / "format-1/run/node2/spec.json") | {"failure_timeout": 15, "stop_grace": 10}
VIEW = inspection.view_of(str(FIXTURES / "format-1/run/node2")) | {"has_rebooted": False, "quiet_for": 0}
SPEC["isolation_limit"] = 2 * 15 + 10 + 2  # As format 1 is read.


def seen_from_node2(spec=SPEC, report=(), **node_view):
    """Its supervisor gave up on the coordinator, on node1, and has left."""
    run = STORED["run"] | {"state": "running", "ended": None, "cause": None}
    report = STORED["report"] | {"phase": "ended", "all_succeeded": False, "failures": []} | dict(report)
    own = VIEW | {"status": STORED | {"run": run, "fenced_at": 1, "report": report}, "stop_requested": False}
    own |= {"supervisor_alive": False, "coordinator_alive": False} | node_view
    return summarise(spec, {"node2": own}, {}, {"node1": NodeError("silent")}, 0)


def test_nodes_that_a_run_had_gone_on_without_do_not_help_it_beyond_a_cut():
    spec = {"restarts": 3, "sizes": [2], "has_failover": False}
    assert can_start_an_attempt(spec, {"drained": {}}, {"a", "b"})
    assert not can_start_an_attempt(spec, {"drained": {"b": "it stopped answering"}}, {"a", "b"})


def test_a_halt_that_arrives_at_the_last_moment_still_gets_its_grace():
    assert seen_from_node2().fence.seconds_left == 15 + 2 + 15 + 10 + 1.5
    assert seen_from_node2(SPEC | {"isolation_limit": 27}, quiet_for=20).fence.seconds_left == 27 + 1.5 - 20


def test_a_worker_that_has_finished_proves_nothing():
    run = seen_from_node2(report={"all_succeeded": True}, quiet_for=10**6)
    assert (run.state, run.fence.seconds_left, run.may_be_alive) == ("lost", math.inf, True)
    assert not seen_from_node2(report={"all_succeeded": True}, off=["node1"]).may_be_alive


@pytest.mark.parametrize(("seconds", "state"), [(1, "stopping"), (50, "stopped")])
def test_a_run_is_stopped_only_once_its_silent_nodes_must_have_ended_their_ranks(seconds, state):
    assert seen_from_node2(report={"stop_grace": 0}, stopped_for=seconds).state == state


def test_a_node_that_has_rebooted_cannot_rule_out_a_restart_elsewhere():
    spec = SPEC | {"members": ["node2"], "former_members": ["node1"]}
    runs = [seen_from_node2(spec, quiet_for=100, has_rebooted=has_rebooted) for has_rebooted in (False, True)]
    assert [run.may_be_alive for run in runs] == [False, True]


def test_one_node_of_two_cannot_rule_out_a_restart_on_the_other():
    run = seen_from_node2(quiet_for=100)
    assert (run.fence.seconds_left, run.may_be_alive) == (0, True)
    assert "may have been restarted on node1" in run.warnings[-1]
