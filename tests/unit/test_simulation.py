import math

import pytest

from clusterctl.node.run.coordinator import membership, retries, state
from clusterctl.node.run.election import rules as election
from clusterctl.node.run.model import quorum
from clusterctl.runs.ssh import takeover
from clusterctl.runs.status import fencing, view
from simulated_nodes import TIMEOUT
from simulation import World

SEEDS = range(250)
SECONDS = 200


def test_never_two_gangs_and_no_rank_of_a_run_that_counts_as_ended():
    worlds = [World(seed) for seed in SEEDS]
    assert {seed: broken for seed, world in enumerate(worlds) if (broken := world.run(SECONDS))} == {}
    # Rules that refused everything would pass too.
    assert sum(len(world.attempts_run) > 1 for world in worlds) > len(SEEDS) / 2
    assert sum(bool(world.declared_dead) for world in worlds) > len(SEEDS) / 4
    unforced = [world for world in worlds if "forced_restart" not in world.troubles]
    assert sum(len(world.launches) > 1 for world in unforced) > len(unforced) / 5


def test_elections_never_give_two_gangs_two_coordinators_or_two_verdicts():
    worlds = [World(seed, has_failover=True) for seed in SEEDS]
    assert {seed: broken for seed, world in enumerate(worlds) if (broken := world.run(SECONDS))} == {}
    assert sum(any(len(each.coordinators) > 1 for each in world.launches) for world in worlds) > len(SEEDS) / 3


def test_once_the_trouble_is_over_a_run_trains_with_nobodys_help_and_outlives_its_coordinators_node():
    faults, failovers = ["cut", "one_way", "freeze", "power", "blackout", "coordinator"], 0
    for seed in range(60):
        world = World(seed, has_failover=True)
        world.loss, world.delay = 0, 0.01
        for until, world.troubles in ((TIMEOUT, []), (100, faults), (250, [])):
            assert not world.run(until)
        assert world.living, seed
        [launch] = world.launches
        nodes, lost = launch.spec["compute_nodes"].keys(), launch.coordinators[max(launch.coordinators)].node
        if len(nodes - {lost}) >= max(min(launch.spec["sizes"]), len(nodes) // 2 + 1):
            world.switch_off(lost, math.inf)
            assert not world.run(350) and world.living, seed
            failovers += 1
    assert failovers > 20


def any_worker(spec, node_views, *_):
    return [name for name in spec["workers"] if name in node_views]


def any_launches(*_):
    return [[installed, latest] for installed in range(30) for latest in range(30)]


def a_majority_alone(run, compute_nodes, replies, _):
    granted = [node for node, reply in replies.items() if reply["is_granted"]]
    return [] if quorum.can_elect(run["voters"], granted) else compute_nodes


# Each with what takes its place, the troubles that it is there for, and the first seed that was found to need it.
GUARDS = {
    "the wait between attempts": (retries, "FENCE_SECONDS", -TIMEOUT, "rank cut", 1299),
    "the time to live": (state, "time_to_live", lambda *_: TIMEOUT, "cut stop restart", 0),
    "the wait before a restart": (fencing, "seconds_left", lambda *_: 0, "cut restart", 21),
    "attempts beyond a cut": (fencing, "can_start_an_attempt", lambda *_: False, "cut clean", 790),
    "workers that finish early": (fencing, "missed_workers", any_worker, "finish finish cut clean", 179),
    "the quorum of a restart": (fencing, "is_quorum", lambda share: share > 0, "coordinator restart", 12),
    "stale records": (fencing, "has_stayed_up", lambda _: True, "coordinator forced_restart restart", 21),
    "notes of later launches": (fencing, "_successors", lambda *_: [], "coordinator restart clean", 3),
    "the claim of a restart": (takeover, "expected_launches", any_launches, "coordinator two_restarts", 1),
    "what clean asks": (view.RunStatus, "may_be_alive", property(lambda run: not run.is_over), "cut clean", 12),
}
ELECTION_GUARDS = {
    "the quorum of an election": (quorum, "can_elect", quorum.can_decide, "cut", 1),
    "the wait after an election": (election, "fence_seconds", lambda *_: 0, "cut", 257),
    "the lease of a coordinator": (membership, "quorum_deadline", lambda _: math.inf, "cut", 35),
    "an election among rebooted nodes": (election, "missing", a_majority_alone, "coordinator forced_restart", 24),
}


@pytest.mark.parametrize("guard", GUARDS | ELECTION_GUARDS)
def test_without_each_guard_a_promise_is_broken(monkeypatch, guard):
    *removal, troubles, known_seed = (GUARDS | ELECTION_GUARDS)[guard]

    def broken_promise(seed):
        return World(seed, troubles.split(), has_failover=guard in ELECTION_GUARDS).run(SECONDS)

    with monkeypatch.context() as careless:
        careless.setattr(*removal)
        # The search is only for when the rules or the simulation have changed.
        seed = next(filter(broken_promise, (known_seed, *range(2000))))
    assert not broken_promise(seed)
