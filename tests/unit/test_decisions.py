import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.documents.fields import Fields
from clusterctl.errors import Place
from clusterctl.node.run.coordinator.decisions import Record, SendNotice, Tick, step
from clusterctl.node.run.coordinator.heartbeats import Heartbeat
from clusterctl.node.run.coordinator.state import Attempt, Settings, State, common_desired_state, desired_state_for
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.timing import SILENT_SECONDS
from clusterctl.node.run.planning.worker_selection import next_workers
from clusterctl.runs.job.signatures import load_signatures
from simulated_nodes import IDLE

NODES = ("a", "b", "c")
PHASES = ["joining", "working", "collecting_errors", "ending", "over"]
WAITING = IDLE
WORKING = WAITING | {"phase": "working", "all_started": True}
ENDED = WORKING | {"phase": "ended"}
LIVENESS = {
    "progress_count": 0,
    "activity_count": 0,
    "io_count": 0,
    "finite_losses": 0,
    "is_nan": False,
    "is_stopped": False,
    "step": None,
}
SIGNATURES = load_signatures(Fields(None, "the job", (), Place("job")))
ECHO = root_cause.exit_cause("a", 0, 1, ["RuntimeError: Connection closed by peer"], SIGNATURES)
BUG = root_cause.exit_cause("b", 1, 1, ["[rank1]: KeyError: 'x'"], SIGNATURES)


def desired(state, node=""):
    return desired_state_for(node, state, common_desired_state(state))


def first_state(workers=NODES, restarts=0):
    more = {"restarts": restarts, "wait_for_nodes": 80, "coordinator": "a"}
    settings = Settings(NODES, dict.fromkeys(NODES, 1), (len(workers),), 20, 10, **more)
    return State(settings, Attempt(1, workers), since=0, grace=10)


class Scenario:
    def __init__(self, joined=NODES, **settings):
        self.state = first_state(**settings)
        self.announced = []
        for report in (WAITING, WORKING):
            self.at(0, **dict.fromkeys(joined, report))

    def at(self, now, **reports):
        for event in [*(Heartbeat(node, report) for node, report in reports.items()), Tick()]:
            self.state, actions = step(self.state, event, now)
            self.announced += [action.event for action in actions if isinstance(action, SendNotice)]
        return desired(self.state)


def test_a_failure_terminates_everyone_after_a_second_and_the_bystander_is_not_blamed():
    scenario = Scenario()
    assert scenario.at(1, a=WORKING | {"failures": [ECHO]})["action"] == "work"
    assert scenario.at(1.9, b=WORKING | {"failures": [BUG]})["action"] == "work"
    assert scenario.at(2)["action"] == "terminate"
    killed_by_us = root_cause.exit_cause("c", 2, -15, [])
    run = scenario.at(3, a=ENDED, b=ENDED, c=ENDED | {"failures": [killed_by_us]})["run"]
    assert (run["state"], run["cause"]["message"]) == ("failed", "rank 1 exited with status 1: KeyError: 'x'")


def test_a_silent_node_is_blamed_before_those_who_missed_it():
    scenario = Scenario()
    scenario.at(1, a=WORKING | {"failures": [ECHO]})
    scenario.at(2)
    assert scenario.at(3, a=ENDED, b=ENDED)["action"] == "terminate"
    run = scenario.at(6)["run"]
    assert (run["state"], run["cause"]["kind"], run["cause"]["node"], run["silent"]) == (
        "failed",
        "node_lost",
        "c",
        ["c"],
    )


def lost(node, message=causes.LOST_TOUCH):
    return ENDED | {"failures": [causes.cause("node_lost", node, message)]}


@pytest.mark.parametrize("message", [causes.LOST_TOUCH, causes.REBOOTED])
def test_a_node_that_is_back_only_after_its_peers_have_failed_is_still_blamed(message):
    scenario = Scenario()
    scenario.at(1, a=WORKING | {"failures": [ECHO]})
    assert scenario.at(2)["action"] == "terminate"
    cause = scenario.at(3, a=ENDED, b=ENDED, c=lost("c", message))["run"]["cause"]
    assert (cause["node"], cause["message"]) == ("c", message)


@pytest.mark.parametrize(
    ("c_heard_at", "returning", "blamed"),
    [
        (1, {}, "a"),
        (1, {"b": lost("b")}, "a"),
        (1, {"b": lost("b"), "c": lost("c", causes.REBOOTED)}, "c"),
        (4, {}, "b"),
    ],
)
def test_the_coordinator_is_blamed_when_all_others_fall_silent_at_once(c_heard_at, returning, blamed):
    scenario = Scenario()
    scenario.at(c_heard_at, a=WORKING, c=WORKING)
    for now in (8, 16):
        scenario.at(now, a=WORKING)
    scenario.at(19, a=WORKING, **returning)
    scenario.at(21, a=ENDED)
    assert scenario.at(30, a=ENDED)["run"]["cause"]["node"] == blamed


def test_a_node_that_dies_after_the_coordinator_was_briefly_cut_off_is_blamed():
    scenario = Scenario()
    for now in (6, 12):
        scenario.at(now, a=WORKING)
    scenario.at(13, **dict.fromkeys(NODES, WORKING))
    for now in (20, 27, 33.5):
        cause = scenario.at(now, a=WORKING, b=WORKING)["run"]["cause"]
    assert cause["node"] == "c"


def test_silence_is_shown_at_once_and_ends_the_run_only_at_the_timeout():
    scenario = Scenario()
    quiet = scenario.at(19, a=WORKING, b=WORKING)
    assert (quiet["action"], quiet["run"]["silent"]) == ("work", ["c"])
    assert scenario.at(21)["action"] == "terminate"


def test_a_stop_outranks_the_failure_that_it_caused():
    scenario = Scenario()
    scenario.at(1, a=WORKING | {"failures": [ECHO]})
    assert scenario.at(1.2, b=WORKING | {"stop_grace": 3})["grace"] == 3
    run = scenario.at(2, **dict.fromkeys(NODES, ENDED))["run"]
    assert (run["state"], run["cause"]) == ("stopped", None)


def test_a_node_that_never_joins_fails_the_launch():
    scenario = Scenario(joined=("a", "b"))
    assert scenario.at(29)["action"] == "wait"
    assert scenario.at(31)["run"]["cause"]["node"] == "c"


def test_a_stage_begins_when_every_node_has_done_the_one_before():
    scenario = Scenario()
    done = WORKING | {"stages_done": 1}
    assert scenario.at(1, a=done, b=done)["stage"] == 0
    assert scenario.at(2, c=done)["stage"] == 1
    scenario.at(3, a=WORKING | {"stages_done": 2}, b=done | {"failures": [BUG]}, c=WORKING | {"stages_done": 2})
    assert scenario.at(3.5, b=WORKING | {"stages_done": 2})["stage"] == 1


def test_each_node_is_given_only_its_own_daemon():
    scenario = Scenario()
    scenario.at(1, a=WORKING | {"daemons": {"b": "orted 1"}}, c=WORKING | {"daemons": {"c": "not from mpirun"}})
    assert [desired(scenario.state, node)["daemon"] for node in NODES] == [None, "orted 1", None]


def test_a_spare_takes_a_lost_nodes_place_only_once_that_must_have_killed_its_ranks():
    scenario = Scenario(workers=("a", "b"), restarts=1)
    scenario.at(1, a=WORKING | {"failures": [ECHO]}, c=ENDED)
    scenario.at(3, a=ENDED, c=ENDED)
    for now in (6, 7, 21.4):
        assert scenario.at(now, a=ENDED, c=ENDED)["run"]["attempt"] == 1
    run = scenario.at(22.1, a=ENDED, c=ENDED)["run"]
    assert (run["attempt"], run["workers"], list(run["drained"])) == (2, ["a", "c"], ["b"])
    assert scenario.announced == ["failure", "restart"]


def test_a_bug_burns_no_spare_and_a_faulty_node_is_replaced():
    for fault, workers in ((BUG, ["a", "b"]), (BUG | {"faults_node": True}, ["a", "c"])):
        scenario = Scenario(workers=("a", "b"), restarts=1)
        scenario.at(1, b=WORKING | {"failures": [fault]})
        scenario.at(2)
        assert scenario.at(3, **dict.fromkeys(NODES, ENDED))["run"]["workers"] == workers


def test_a_step_number_that_stands_still_does_not_make_a_long_attempt_count_as_no_progress():
    for seconds, attempts in ((30, 2), (3600, 3)):
        scenario, now = Scenario(restarts=5), 0
        for attempt in (1, 2):
            waiting, working, ended = (each | {"attempt": attempt} for each in (WAITING, WORKING, ENDED))
            scenario.at(now, **dict.fromkeys(NODES, waiting))
            for now in range(now, now + seconds, 10):  # noqa: B020
                liveness = LIVENESS | {"progress_count": now, "activity_count": now, "step": 0}
                scenario.at(now, **dict.fromkeys(NODES, working | {"liveness": liveness}))
            scenario.at(now, b=working | {"failures": [BUG]})
            for now in (now + 3, now + 4):  # noqa: B020
                scenario.at(now, **dict.fromkeys(NODES, ended))
        assert scenario.state.attempt.number == attempts


@pytest.mark.parametrize("restarts", [0, 3])
@pytest.mark.parametrize("step_name", [None, "Download"])
def test_a_quiet_run_is_warned_of_once_and_ended_only_after_an_hour(restarts, step_name):
    scenario = Scenario(restarts=restarts)

    def at(now, progress_count):
        return scenario.at(
            now,
            **dict.fromkeys(
                NODES, WORKING | {"step": step_name, "liveness": LIVENESS | {"progress_count": progress_count}}
            ),
        )

    for now in range(10):
        at(now, progress_count=now)
    assert {at(now, progress_count=9)["action"] for now in range(10, 3600, 4)} == {"work"}
    assert scenario.announced == ["stall"]
    assert ("the step 'Download'" if step_name else "the run") in at(3604, progress_count=9)["run"]["alarm"]
    at(3608, progress_count=9)
    assert at(3612, progress_count=9)["action"] != "work"


def test_a_failed_step_after_the_ranks_is_tried_again_alone_and_on_the_same_nodes():
    scenario = Scenario(workers=("a", "b"), restarts=3)
    evaluating = WORKING | {"stages_done": 2, "after_done": 1}
    scenario.at(1, a=evaluating, b=evaluating)
    scenario.at(2, a=evaluating | {"failures": [BUG]})
    scenario.at(3)
    run = scenario.at(4, **dict.fromkeys(NODES, ENDED))["run"]
    assert (run["attempt"], run["after_done"], run["workers"]) == (2, 1, ["a", "b"])
    for now in range(5, 130):
        run = scenario.at(now, **dict.fromkeys("ac", (WAITING if now < 25 else ENDED) | {"attempt": 2}))["run"]
    assert (run["attempt"], run["not_restarted"]) == (2, "the steps that are left need the nodes that trained")


def test_a_finite_loss_on_one_node_ends_the_streak_of_another():
    scenario = Scenario()
    for now, finite in enumerate((1, 1, 2), start=1):
        given = scenario.at(
            now,
            a=WORKING | {"liveness": LIVENESS | {"finite_losses": finite}},
            b=WORKING | {"liveness": LIVENESS | {"is_nan": True}},
        )
        assert given["recoveries"] == finite - 1


def test_a_node_that_comes_back_in_time_keeps_its_place():
    scenario = Scenario(restarts=1)
    for now in (21, 22, 23, 60):
        assert scenario.at(now, a=ENDED, b=ENDED)["run"]["attempt"] == 1
    assert scenario.at(61, c=ENDED)["run"]["attempt"] == 2
    scenario = Scenario(restarts=1)
    ends = [scenario.at(now, a=ENDED, b=ENDED)["run"]["not_restarted"] for now in (21, 22.5, 100, 103)]
    assert ends[-2:] == [None, "it needs 3 nodes, and has 2 left"]


@given(st.permutations("abcdef"), st.integers(1, 6), st.sets(st.sampled_from("abcdef")), st.sets(st.integers(1, 6)))
def test_a_worker_set_is_fit_and_of_an_allowed_size_and_keeps_places_while_it_is_full(nodes, count, fit, sizes):
    workers, sizes = nodes[:count], {size for size in sizes if size < count} | {count}
    chosen = next_workers(workers, nodes, fit, sizes) or ()
    assert len(chosen) == max((size for size in sizes if size <= len(fit)), default=0) == len(set(chosen) & fit)
    if len(chosen) == count:
        assert all(new == old for new, old in zip(chosen, workers, strict=True) if old in fit)


REPORTS = st.sampled_from(
    [
        *(WAITING, WORKING, WORKING, ENDED, ENDED | {"all_succeeded": True}),
        WORKING | {"stages_done": 1},
        *(WORKING | {"failures": [BUG]}, WORKING | {"stop_grace": 1}, ENDED | {"attempt": 0}),
    ]
)
EVENTS = st.builds(Heartbeat, st.sampled_from([*NODES, *NODES, "stranger"]), REPORTS, st.floats(0, 200)) | st.just(
    Tick()
)


@given(st.lists(st.tuples(EVENTS, st.sampled_from([0, 0, 0, 0.3, 2, 25])), min_size=10, max_size=60))
def test_whatever_happens(history):
    state, now = first_state(), 0
    for event, delay in history:
        now += delay
        before, (state, actions) = state, step(state, event, now)
        assert PHASES.index(state.phase) >= PHASES.index(before.phase)
        assert before.verdict in (None, state.verdict)
        if desired(state)["action"] != desired(before)["action"]:
            assert actions[0] == Record(state.phase)
        if desired(state)["action"] == "work":
            assert set(state.reports) == set(NODES)
        if state.attempt.stage > before.attempt.stage:
            assert not state.attempt.failures
            assert all(report["stages_done"] >= state.attempt.stage for report in state.workers_reports.values())
        if state.verdict == "succeeded" and not before.verdict:
            assert all(state.reports[node]["all_succeeded"] for node in NODES)
        if before.phase == "over":
            assert desired(state) == desired(before)
        elif state.phase == "over":
            assert (desired(state)["run"]["cause"] is not None) == (state.verdict == "failed")
            for node, report in state.reports.items():
                assert report["phase"] == "ended" or now - state.last_seen[node] > SILENT_SECONDS
    # When everyone falls silent, it always comes to an end.
    for _ in PHASES:
        now += 100
        state, _ = step(state, Tick(), now)
    assert state.phase == "over"
