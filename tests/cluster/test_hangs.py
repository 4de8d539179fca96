"""Stalls, NaN losses, and saving before a stop. The runs of one test wait side by side."""

import os
import signal
from pathlib import Path

import pytest

from harness import eventually, processes_of

CHATTER = "import time\nprint('step 1')\nwhile True: print('still here'); time.sleep(0.3)"
SLOW = "import time\nfor step in range(3): print('step', step); time.sleep(1.5)"
BUSY_START = "import time\nwhile time.process_time() < 4: pass\nprint('step 1')"


def python(ctl, name, program, **keys):
    return ctl.launch("python3", "-c", program, name=name, **keys)


def test_a_stall_timeout_ends_only_what_makes_no_progress(ctl):
    keys = {"stall_timeout": "3s", "nodes": 1}
    chattering = python(ctl, "chatter", CHATTER, progress=r"^step \d", **keys)
    healthy = [python(ctl, "slow", SLOW, **keys), python(ctl, "compiling", BUSY_START, **keys)]
    cause = ctl.json("wait", chattering, status=1)["cause"]
    assert cause["kind"] == "hang" and "made no progress for 3 s" in cause["message"]
    for run in healthy:
        ctl("wait", run)


@pytest.mark.slow
def test_with_no_settings_a_frozen_rank_is_a_warning_or_with_restarts_the_end_of_an_attempt(ctl, tmp_path):
    keys = {"env": {"ORDERS": str(tmp_path)}, "stop_grace": "1s"}
    watched, healed = (ctl.launch("resumer.py", restarts=restarts, **keys) for restarts in (0, 1))
    frozen = {}
    for run in (watched, healed):
        ctl.await_lines(run, "ready", 2)
        frozen[run] = int(ctl.lines(run, "--rank", "1")[0].split()[-1])
        os.kill(frozen[run], signal.SIGSTOP)
    (tmp_path / "2").touch()
    status = ctl.json("wait", healed)
    assert (status["attempt"], status["cause"]["kind"], status["cause"]["rank"]) == (2, "hang", 1)
    status = ctl.json("status", watched)
    assert status["state"] == "running" and "may be hung" in status["warnings"][0]
    os.kill(frozen[watched], signal.SIGCONT)
    eventually(lambda: not ctl.json("status", watched)["warnings"])
    (tmp_path / "1").touch()
    ctl("wait", watched)


def test_a_nan_loss_warns_or_stops(ctl):
    program = (
        "import os, time\nprint('step 3  loss', 'nan' if os.environ['RANK'] == '1' else '0 banana'); time.sleep(3)"
    )
    warned, stopped = python(ctl, "warned", program, on_nan="warn"), python(ctl, "stopped", program, on_nan="stop")
    cause = ctl.json("wait", stopped, status=1)["cause"]
    assert (cause["kind"], cause["rank"]) == ("nan", 1)
    assert ctl.json("wait", warned)["warnings"] == ["node2: the loss is NaN: step 3  loss nan"]


def test_a_loss_that_stays_nan_fails_the_run_and_one_overflow_does_not(ctl):
    program = "import time\nfor step, loss in enumerate({}): print('step', step, 'loss', loss); time.sleep(0.05)"
    losses = {"overflow": "[3, 'nan', 2, 1]", "short": "[3, 'nan', 'nan', 'nan']", "long": "[3] + ['nan'] * 10**5"}
    runs = {
        name: python(ctl, name, program.format(each), after=[["touch", "uploaded"]], restarts=1)
        for name, each in losses.items()
    }
    assert ctl.json("wait", runs.pop("overflow"))["warnings"] == []
    for run in runs.values():
        status = ctl.json("wait", run, status=1)
        assert (status["cause"]["kind"], status["attempt"]) == ("nan", 1)
        assert not any(Path(workdir, "uploaded").exists() for workdir in status["workdirs"].values())


def test_a_frozen_step_is_noticed_and_notified(ctl, tmp_path):
    notify = {"command": ["sh", "-c", f'echo "$CLUSTERCTL_NOTICE_TEXT" >> {tmp_path}/told'], "events": ["stall"]}
    job = ctl.job("true", nodes=1, before=[{"name": "Fetch", "run": ["sh", "-c", "kill -STOP $$"]}], notify=notify)
    with ctl.start("launch", job, "--follow") as follower:
        eventually(
            lambda: (
                (tmp_path / "told").exists()
                and "may be hung: the step 'Fetch' had a stopped" in (tmp_path / "told").read_text()
            )
        )
        assert "the step 'Fetch'" in ctl("status").stderr
        ctl("stop", "--grace", 0)
        follower.communicate()


def test_a_job_gets_its_signal_and_time_to_save_before_a_stop(ctl):
    program = """
import signal, sys, time
def save(*_):
    time.sleep(1.5)
    print('saved')
    if sys.argv[1:]: sys.exit(0)
signal.signal(signal.SIGUSR1, save)
print('ready')
time.sleep(600)
"""
    keys = {"save_signal": "USR1", "stop_grace": "0.5s"}
    for words, save_time in ((["and-exit"], "10m"), ([], "3s")):
        run = ctl.launch("python3", "-c", program, *words, save_time=save_time, **keys)
        ctl.await_lines(run, "ready", 2)
        assert ctl.json("stop", run)["state"] == "stopped"
        assert ctl.lines(run).count("saved") == 2
        assert not processes_of(run)
