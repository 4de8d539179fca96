from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.run.coordinator.hang_detector import learned_stall, progressed, timed_stall
from clusterctl.node.run.coordinator.state import Activity
from clusterctl.node.run.supervisor.activity_monitor import ActivityMonitor


def after(pauses):
    activity, now = Activity(0, 0, 0), 0
    for pause in pauses:
        activity = progressed(activity, now := now + pause)
    return activity, now


def verdict(pauses, quiet, busy=False, timeout=None):
    activity, now = after(pauses)
    activity = replace(activity, busy_at=now + quiet) if busy else activity
    activity = replace(activity, io_at=now + quiet) if busy == "with data" else activity
    found = timed_stall(activity, now + quiet, timeout) if timeout else learned_stall(activity, now + quiet, True)
    return found and ("hung" if found.is_final else "suspect")


@pytest.mark.parametrize(
    ("pauses", "quiet", "busy", "expected"),
    [
        ([1] * 10, 59, False, None),
        ([1] * 10, 100, False, "suspect"),  # It waits for a remote evaluation.
        ([1] * 10, 3599, False, "suspect"),
        ([1] * 10, 3601, False, "hung"),
        ([1] * 10, 299, True, None),  # Its first evaluation.
        ([1] * 10, 301, True, "suspect"),
        ([1] * 10, 21599, True, "suspect"),
        ([1] * 10, 21601, True, "hung"),
        ([1] * 10, 10**6, "with data", "suspect"),  # It logs elsewhere.
        ([1] * 5 + [100] + [1] * 5, 299, False, None),  # It has paused like this before.
        ([], 299, False, None),
        ([], 301, False, "suspect"),
        ([], 3601, False, "hung"),
        ([], 1799, True, None),
        ([], 10**6, True, "suspect"),  # It works, and never prints.
    ],
)
def test_a_learned_limit(pauses, quiet, busy, expected):
    assert verdict(pauses, quiet, busy) == expected


def test_a_busy_program_that_only_printed_as_it_started_is_never_ended():
    activity, now = after([1] * 10)
    assert not learned_stall(replace(activity, busy_at=now + 10**6), now + 10**6, True, counts_steps=False).is_final


def test_a_stopped_process_ends_an_attempt_early_only_if_another_can_follow():
    activity = Activity(0, 0, 0, stopped_since=0)
    assert [learned_stall(activity, 11, can_restart).is_final for can_restart in (True, False)] == [True, False]
    assert learned_stall(activity, 3601, can_restart=False).is_final


def test_a_stall_timeout_allows_only_for_a_busy_start():
    assert [verdict([], 100, busy, timeout=10) for busy in (True, False)] == [None, "hung"]
    assert [verdict([1, 500], quiet, True, timeout=10) for quiet in (9, 11)] == [None, "hung"]


@given(st.lists(st.floats(1, 5000), min_size=1, max_size=30), st.floats(0, 2.99))
def test_a_pause_of_less_than_three_times_an_earlier_one_is_never_a_hang(pauses, times):
    assert verdict(pauses, times * max(pauses)) is None


def test_progress_is_found_ahead_of_much_other_output():
    monitor = ActivityMonitor({}, r"^step \d")
    monitor.feed(0, b"step 7\n" + b"a table of metrics\n" * 1000)
    assert monitor.liveness(should_sample=False)["progress_count"] == 1


@pytest.mark.parametrize(("state", "activity_count"), [(b"S", 0), (b"D", 1)])
def test_a_process_that_waits_for_a_disk_is_busy(monkeypatch, state, activity_count):
    monkeypatch.setattr("clusterctl.node.processes.marked", lambda marks: {1})
    monkeypatch.setattr("clusterctl.node.run.supervisor.activity_monitor._usage_of", lambda pid: (state, (0.0, 0)))
    assert ActivityMonitor({}, None).liveness(should_sample=True)["activity_count"] == activity_count
