"""A run's state where the coordinator has given no verdict."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.record import inspection
from clusterctl.node.run.record.migration import load_record
from clusterctl.runs.status.describe import failure_lines
from clusterctl.runs.status.view import pick, summarise
from clusterctl.service.runs import ChangeReporter
from harness import FIXTURES

SPEC = load_record(FIXTURES / "format-1/run/node1/spec.json")
STORED = load_record(FIXTURES / "format-1/run/node1/status.json")
VIEW = inspection.view_of(str(FIXTURES / "format-1/run/node1")) | {"stop_requested": False, "has_rebooted": False}
VIEW |= {"quiet_for": 0, "stopped_for": 0}
BUG = root_cause.exit_cause("node2", 1, 1, [])


def node(phase="working", alive=True, coordinating=False, fenced_at=None, **report):
    run = STORED["run"] | {"state": "running", "ended": None, "cause": None}
    status = STORED | {"run": run, "fenced_at": fenced_at, "report": STORED["report"] | {"phase": phase} | report}
    return VIEW | {"status": status, "supervisor_alive": alive, "coordinator_alive": coordinating}


def run_of(spec=SPEC, age=0, **node_views):
    return summarise(spec, node_views, {}, {}, SPEC["created"] + age)


@pytest.mark.parametrize(
    ("node_views", "state", "kind"),
    [
        ({}, "unknown", None),
        ({"node2": node()}, "running", None),
        ({"node2": node("ended", failures=[BUG])}, "unknown", "exit"),
        ({"node2": node("ended", alive=False, fenced_at=1)}, "lost", "node_lost"),
        ({"node2": node("ended", alive=False, fenced_at=1, all_succeeded=True)}, "lost", "node_lost"),
        ({"node1": node("ended", coordinating=True), "node2": node("ended")}, "running", None),
        ({"node1": node("ended"), "node2": node("ended", failures=[BUG])}, "failed", "exit"),
        ({"node1": node(alive=False), "node2": node(alive=False)}, "lost", "node_lost"),
        ({"node1": node(alive=False)}, "lost", "node_lost"),
        ({"node2": node(alive=False)}, "unknown", None),
    ],
)
def test_state(node_views, state, kind):
    run = run_of(**node_views)
    assert (run.state, run.cause and run.cause["kind"]) == (state, kind)


def test_records_without_supervisors_are_a_launch_under_way_and_later_an_interrupted_one():
    installed = node(alive=False) | {"status": None}
    assert [run_of(age=age, node1=installed).state for age in (5, 500)] == ["starting", "lost"]


def test_a_node_that_a_restart_left_out_has_no_say():
    left_out = node("ended", alive=False) | {"stop_requested": True}
    restarted = node(attempt=2) | {"first_attempt": 2}
    for spec in (SPEC | {"first_attempt": 2}, SPEC):  # A watcher may still hold the old one.
        run = run_of(spec, node1=left_out, node2=restarted)
        assert (run.state, run.warnings) == ("running", [])
    assert run_of(node1=left_out, node2=restarted | {"status": None, "supervisor_alive": False}).state == "starting"


def test_a_lost_run_may_revive_while_a_supervisor_awaits_its_coordinator():
    def seen(restarts, alive):
        return run_of(SPEC | {"restarts": restarts}, node2=node("ended", alive=alive, fenced_at=1))

    runs = [seen(1, alive=True), seen(1, alive=False), seen(0, alive=True)]
    assert [(run.state, run.may_revive) for run in runs] == [("lost", True), ("lost", False), ("lost", False)]
    assert "may yet go on" in runs[0].warnings[-1]


def test_a_run_that_gave_up_waiting_says_for_which_nodes_and_how_to_go_on():
    left = node("ended", alive=False, fenced_at=1)
    left["status"]["waiting"] = {"nodes": {"node1": "it does not answer"}, "until": 1}
    assert failure_lines(run_of(node2=left), str)[-1].startswith("It waited for node1, and gave up. To go on: restart")


def test_a_watcher_is_warned_once_for_each_node():
    shown = []
    run = run_of(node2=node())
    report = ChangeReporter(SimpleNamespace(warn=shown.append), run)
    warnings = ["n1: step1 failed", "n[1-2]: step1 failed", "n2: step2 failed", "it is slow", "n[1-2]: step3 failed"]
    for warning in warnings:
        report(replace(run, warnings=[warning]))
    assert shown == ["n1: step1 failed", "n[1-2]: step1 failed", "it is slow"]


def test_a_later_format_is_refused():
    with pytest.raises(ClusterctlError, match="newer clusterctl"):
        run_of(SPEC | {"format": 3})


def test_a_run_is_picked_by_id_job_or_unique_prefix():
    runs = [run_of(SPEC | {"id": name, "job": name[:-3]}) for name in ("gpt-a1", "gpt-b2", "gpt2-c3")]
    assert [pick(runs, wanted).id for wanted in (None, "gpt", "gpt-a", "gpt-a1")] == [
        "gpt2-c3",
        "gpt-b2",
        "gpt-a1",
        "gpt-a1",
    ]
    for wanted in ("gp", "bert", ""):
        with pytest.raises(BadInput):
            pick(runs, wanted)
