"""The real watchdog, with scripts in the place of its supervisor."""

import subprocess
import sys

import pytest

PRELUDE = """
import _thread, pathlib, subprocess, sys, time
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.supervisor import watchdog

watchdog._MARGIN_SECONDS, watchdog._FIRST_HEARTBEAT_SECONDS = 0.05, 0.05
folder = RunFolder(pathlib.Path(sys.argv[1]))
folder.spec = lambda: {"node_template": None}

def guard(supervise):
    watchdog.guard(folder, folder.hold("supervisor"), supervise)

def status_of_a_process(seconds=10):
    return subprocess.call(["sleep", str(seconds)])
"""
# `_thread` stands for a thread that Python has done with, and the system has not.
FORKS_AFTER_A_THREAD = """
lock = _thread.allocate_lock()
lock.acquire()
_thread.start_new_thread(lambda: (time.sleep(0.5), lock.release()), ())
guard(lambda deadline: print("held" if lock.locked() else "free"))
"""
NEVER_ACKNOWLEDGED = "guard(lambda deadline: print(status_of_a_process()))"
# As a supervisor does that was frozen after it had decided to start its ranks.
STARTS_LATE = """
def supervise(deadline):
    deadline.extend(time.monotonic())
    first = status_of_a_process()
    time.sleep(0.3)
    print(first, status_of_a_process(), deadline.take_kill(), deadline.take_kill())

guard(supervise)
"""
IN_TIME = """
def supervise(deadline):
    deadline.extend(time.monotonic() + 60)
    first = status_of_a_process(0.3)
    deadline.release()
    deadline.extend(time.monotonic())
    print(first, status_of_a_process(0.3), deadline.take_kill())

watchdog._FIRST_HEARTBEAT_SECONDS = 60
guard(supervise)
"""


def output_of(script, folder):
    return subprocess.check_output([sys.executable, "-c", PRELUDE + script, folder], text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
def test_a_supervisor_inherits_no_lock_from_a_thread_that_is_still_ending(tmp_path):
    assert output_of(FORKS_AFTER_A_THREAD, tmp_path) == "free\n"


def test_there_is_a_deadline_before_the_first_heartbeat_is_acknowledged(tmp_path):
    assert output_of(NEVER_ACKNOWLEDGED, tmp_path) == "-9\n"


def test_a_process_that_starts_after_the_deadline_is_killed_too(tmp_path):
    assert output_of(STARTS_LATE, tmp_path) == "-9 -9 True False\n"


def test_nothing_is_killed_before_the_deadline_or_after_the_release(tmp_path):
    assert output_of(IN_TIME, tmp_path) == "0 0 False\n"
