"""The rules of the queue: whose turn it is on one node, and how a run comes by slots on several."""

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
def test_slots_go_to_the_first_in_line_and_a_refusal_has_a_reason(held, count, waiting, number):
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
        self.line = admission.Line(admission.Needs(workers, 0, tuple(nodes), (), None), 0)
        self.entries = {node: entry(name, number=number, count=count) for node in nodes}
        idle = dict.fromkeys(("is_ready", "is_drained", "has_slots", "is_seated", "is_stopping"), False)
        self.words = {node: {**idle, "round": 0, "port": 1, "problem": None} for node in nodes}

    def act(self, node, rivals, now):
        word, own, call = self.words[node], self.entries[node], admission.call_of(self.line)
        move = admission.next_move(node, word, call, silence=0)
        free = queue_order.slots_for(self.claim, rivals, self.place)
        if move == "wait":
            own["slots"], word["has_slots"], word["is_ready"] = [], False, bool(free)
        elif move == "take":
            own["slots"] = free or []
            word.update(round=call["round"], has_slots=bool(free), is_ready=bool(free))
        elif move == "sit":
            own.update(ticket=None, slots=own["slots"] if node in call["chosen"] else [])
            word["is_seated"] = True
        self.line = admission.hear(self.line, node, dict(word), now)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 2)), min_size=2, max_size=5), st.integers())
def test_in_any_interleaving_all_runs_are_admitted_in_order_on_slots_of_their_own(shapes, seed):
    nodes, chance = ["a", "b", "c"], random.Random(seed)
    runs = [QueuedRun(f"run{number}", number, nodes, *shape) for number, shape in enumerate(shapes)]
    seated = []
    for tick in range(3000):
        if not runs:
            break
        run, node = chance.choice(runs), chance.choice(nodes)
        run.act(node, [other.entries[node] for other in runs if other is not run], now=tick / 1000)
        held = [slot for each in runs for slot in each.entries[node]["slots"]]
        assert len(held) == len(set(held))
        if run.line.admission and run.name not in seated:
            seated.append(run.name)
            assert all(len(run.entries[each]["slots"]) == run.claim["count"] for each in run.line.chosen)
        if run.line.phase == "admitted" and chance.random() < 0.2:
            runs.remove(run)
    assert not runs
    assert seated == sorted(seated)


def _word(**changes):
    idle = dict.fromkeys(("is_ready", "is_drained", "has_slots", "is_seated", "is_stopping"), False)
    return {**idle, "round": 0, "port": 1, "problem": None} | changes


def test_a_run_gives_a_slow_queue_agent_time_to_join_even_if_it_could_do_without():
    line = admission.Line(admission.Needs(1, 0, ("a", "b"), (), None), 0)
    line = admission.hear(line, "a", _word(is_ready=True), 1)
    assert line.phase == "joining"
    assert admission.hear(line, "b", _word(), 2).chosen == ("a",)
    assert admission.hear(line, "a", _word(is_ready=True), admission.JOIN_SECONDS + 1).chosen == ("a",)


def test_a_queue_agent_that_cannot_sit_down_does_not_try_for_ever():
    admitted = {"workers": ["a"], "spares": [], "coordinator": "a"}
    call = {"phase": "seating", "is_active": True, "round": 1, "chosen": ["a"], "admission": admitted}
    troubled = _word(problem="No space left on device")
    assert admission.next_move("b", troubled, call, silence=1000) == "give_up"
    assert admission.next_move("b", troubled, call | {"phase": "admitted"}, silence=0) == "leave"
