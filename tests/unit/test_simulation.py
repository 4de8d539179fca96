import pytest

from clusterctl.node.run.coordinator import decisions, state
from clusterctl.runs.ssh import takeover
from clusterctl.runs.status import fencing, view
from simulation import TIMEOUT, World

SEEDS = range(400)
SECONDS = 200


def test_never_two_gangs_and_no_rank_of_a_run_that_counts_as_ended():
    worlds = [World(seed) for seed in SEEDS]
    assert {seed: broken for seed, world in enumerate(worlds) if (broken := world.run(SECONDS))} == {}
    # Rules that refused everything would pass too.
    assert sum(len(world.attempts_run) > 1 for world in worlds) > len(SEEDS) / 2
    assert sum(bool(world.declared_dead) for world in worlds) > len(SEEDS) / 3
    unforced = [world for world in worlds if "forced_restart" not in world.troubles]
    assert sum(len(world.launches) > 1 for world in unforced) > len(unforced) / 4


def any_worker(spec, node_views, *_):
    return [name for name in spec["workers"] if name in node_views]


def any_launches(*_):
    return [[installed, latest] for installed in range(30) for latest in range(30)]


# Each with what takes its place, the troubles that it is there for, and the first seed that was found to need it.
GUARDS = {
    "the wait between attempts": (decisions, "FENCE_SECONDS", -TIMEOUT, "rank cut", 376),
    "the time to live": (state, "time_to_live", lambda *_: TIMEOUT, "cut stop restart", 117),
    "the wait before a restart": (fencing, "seconds_left", lambda *_: 0, "cut restart", 35),
    "attempts beyond a cut": (fencing, "can_start_an_attempt", lambda *_: False, "cut clean", 555),
    "workers that finish early": (fencing, "missed_workers", any_worker, "finish finish cut clean", 103),
    "the quorum": (fencing, "is_quorum", lambda share: share > 0, "coordinator restart", 17),
    "stale records": (fencing, "has_stayed_up", lambda _: True, "coordinator forced_restart restart", 100),
    "notes of later launches": (fencing, "_successors", lambda *_: [], "coordinator restart clean", 3),
    "the claim of a restart": (takeover, "expected_launches", any_launches, "coordinator two_restarts", 5),
    "what clean asks": (view.RunStatus, "may_be_alive", property(lambda run: not run.is_over), "cut clean", 9),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_without_each_guard_a_promise_is_broken(monkeypatch, guard):
    *removal, troubles, known_seed = GUARDS[guard]
    seeds = (known_seed, *range(2000))  # The search is only for when the rules or the simulation have changed.
    with monkeypatch.context() as careless:
        careless.setattr(*removal)
        seed = next(seed for seed in seeds if World(seed, troubles.split()).run(SECONDS))
    assert not World(seed, troubles.split()).run(SECONDS)
