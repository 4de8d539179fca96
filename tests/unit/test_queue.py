"""The rules of the queue: whose turn it is on one node, and how a run gets slots on several."""

import random

from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.run.queue import admission
from clusterctl.node.run.slots import queue_order


def entry(run, slots=(), number=None, count=1):
    claim = {"among": [0, 1], "count": count}
    ticket = None if number is None else {"number": number, "claim": claim, "nodes": 1, "since": 0, "is_active": True}
    return {"run": run, "job": "job", "user": "me", "is_mine": False, "slots": list(slots), "ticket": ticket}


@given(st.sets(st.integers(0, 7)), st.integers(1, 8), st.lists(st.integers(0, 9), max_size=3), st.integers(0, 9))
def test_slots_go_to_the_first_in_the_queue_and_a_refusal_has_a_reason(held, count, waiting, number):
    rivals = [entry("holder", sorted(held)), *(entry("a", number=each) for each in waiting)]
    claim, place = {"among": list(range(8)), "count": count}, (number, "z")
    slots = queue_order.slots_for(claim, rivals, place)
    assert bool(slots) == (len(held) + count <= 8 and all(each > number for each in waiting))
    assert not held & set(slots or ())
    assert (queue_order.obstacle(claim, rivals, place) is None) == bool(slots)
    assert queue_order.next_number(rivals, now=0) > max(waiting, default=-1)


class QueuedRun:
    """Its queue agents, with nothing but the two state machines between them."""

    def __init__(self, name, number, nodes, workers, count):
        self.name, self.place, self.claim = name, (number, name), {"among": [0, 1], "count": count}
        self.state = admission.State(admission.Needs(workers, 0, tuple(nodes), (), None), 0, 600)
        self.entries = {node: entry(name, number=number, count=count) for node in nodes}
        idle = dict.fromkeys(("is_ready", "is_unfit", "has_slots", "is_bound", "is_stopping"), False)
        self.reports = {node: {**idle, "round": 0, "port": 1, "secrets_port": 0, "problem": None} for node in nodes}

    def reboot_controller(self, now):
        if not self.state.admission:
            self.state = admission.State(self.state.needs, now, 600, has_rebooted=True)

    def step(self, node, rivals, now):
        report, own, decision = self.reports[node], self.entries[node], admission.decision_of(self.state)
        action = admission.next_action(node, report, decision, silence=0, patience=600)
        free = queue_order.slots_for(self.claim, rivals, self.place)
        if action == "wait":
            own["slots"], report["has_slots"], report["is_ready"] = [], False, bool(free)
        elif action == "take":
            own["slots"] = free or []
            report.update(round=decision["round"], has_slots=bool(free), is_ready=bool(free))
        elif action == "bind":
            own.update(ticket=None, slots=own["slots"] if node in decision["chosen"] else [])
            report["is_bound"] = True
        self.state = admission.with_report(self.state, node, dict(report), now)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 2)), min_size=2, max_size=5), st.integers())
def test_in_any_interleaving_all_runs_are_admitted_in_order_on_slots_of_their_own(shapes, seed):
    nodes, chance = ["a", "b", "c"], random.Random(seed)
    runs = [QueuedRun(f"run{number}", number, nodes, *shape) for number, shape in enumerate(shapes)]
    bound = []
    for tick in range(3000):
        if not runs:
            break
        run, node = chance.choice(runs), chance.choice(nodes)
        if chance.random() < 0.01:
            run.reboot_controller(now=tick / 1000)
        run.step(node, [other.entries[node] for other in runs if other is not run], now=tick / 1000)
        held = [slot for each in runs for slot in each.entries[node]["slots"]]
        assert len(held) == len(set(held))
        if run.state.admission and run.name not in bound:
            bound.append(run.name)
            assert all(len(run.entries[each]["slots"]) == run.claim["count"] for each in run.state.chosen)
        if run.state.phase == "admitted" and chance.random() < 0.2:
            runs.remove(run)
    assert not runs
    assert bound == sorted(bound)


def _report(**changes):
    idle = dict.fromkeys(("is_ready", "is_unfit", "has_slots", "is_bound", "is_stopping"), False)
    return {**idle, "round": 0, "port": 1, "secrets_port": 0, "problem": None} | changes


def test_a_run_gives_a_slow_queue_agent_time_to_join_even_if_it_could_do_without():
    state = admission.State(admission.Needs(1, 0, ("a", "b"), (), None), 0, 600)
    state = admission.with_report(state, "a", _report(is_ready=True), 1)
    assert state.phase == "joining"
    assert admission.with_report(state, "b", _report(), 2).chosen == ("a",)
    assert admission.with_report(state, "a", _report(is_ready=True), admission.JOIN_SECONDS + 1).chosen == ("a",)


def test_a_queue_agent_that_cannot_bind_does_not_try_for_ever():
    admitted = {"workers": ["a"], "spares": [], "coordinator": "a"}
    decision = {"phase": "binding", "is_active": True, "round": 1, "chosen": ["a"], "admission": admitted}
    troubled = _report(problem="No space left on device")
    assert admission.next_action("b", troubled, decision, silence=1000, patience=3600) == "give_up"
    assert admission.next_action("b", troubled, decision | {"phase": "admitted"}, silence=0, patience=600) == "exit"


def test_a_run_waits_for_silent_nodes_as_long_as_its_job_says():
    state = admission.State(admission.Needs(2, 0, ("a", "b"), (), None), 0, wait_for_nodes=3600)
    state = admission.with_report(admission.with_report(state, "a", _report(), 0), "b", _report(), 0)
    assert admission.with_report(state, "a", _report(), 3500).phase == "waiting"
    assert admission.with_report(state, "a", _report(), 3700).cause["node"] == "b"


def test_a_rebooted_controller_does_not_start_a_run_that_the_other_nodes_may_have_stopped():
    state = admission.State(admission.Needs(1, 0, ("a", "b", "c"), (), None), 0, 600, has_rebooted=True)
    state = admission.with_report(state, "a", _report(is_ready=True), 500)
    assert state.phase == "joining"
    assert admission.with_report(state, "a", _report(is_ready=True), 601).verdict == "failed"
    heard = admission.with_report(state, "b", _report(round=7), 501)
    assert (heard.chosen, heard.round) == (("a",), 8)
