"""What ends a run, and what must not."""

import contextlib
import json
import os
import shutil
import signal
import socket
import ssl
import sys

import psutil
import pytest

from harness import FIXTURES, User, daemon_of, eventually, processes_of


def finish(lab, run):
    for node in ("node1", "node2"):
        (lab.home(node) / "clusterctl" / run / "finish").touch()


def test_killing_the_controller_harms_nothing_and_another_machine_takes_over(ctl, lab, tmp_path):
    controller = ctl.start("launch", ctl.job("linger.py", name="orphaned"), "--follow")
    assert "ready" in controller.stdout.readline()
    controller.kill()
    controller.communicate()
    (tmp_path / "other").mkdir()
    other = lab.admit(User(tmp_path / "other"))
    status = other.json("status", "orphaned")
    assert status["state"] == "running"
    finish(lab, status["id"])
    assert other.json("wait", "orphaned")["state"] == "succeeded"
    *counts, last = other.lines("orphaned", "--rank", "1")[1:]
    assert (counts, last) == ([f"count {number}" for number in range(len(counts))], "finished")


@pytest.mark.parametrize(
    "launcher", ["direct", *(pytest.param(x, marks=pytest.mark.slow) for x in ("torchrun", "deepspeed"))]
)
def test_stop_leaves_no_descendant_and_does_not_touch_another_run(ctl, lab, launcher):
    doomed, spared = (ctl.launch("linger.py", "daemon", launcher=launcher, python=sys.executable) for _ in range(2))
    for run in (doomed, spared):
        ctl.await_lines(run, "ready", 2)
        eventually(lambda run=run: sum(each.name() == "sleep" for each in processes_of(run)) == 2)
    others = set(processes_of(spared))
    assert ctl.json("stop", doomed, "--grace", "1")["state"] == "stopped"
    assert processes_of(doomed) == []
    assert ctl.lines(doomed).count("got TERM") == 2
    assert set(processes_of(spared)) == others
    assert ctl.json("status", spared)["state"] == "running"
    assert ctl.json("wait", doomed, status=1)["cause"] is None
    ctl("stop", spared, "--grace", "0")


def test_a_rank_that_ignores_term_gets_the_grace_and_is_then_killed(ctl):
    run = ctl.launch("linger.py", "stubborn", stop_grace="2s")
    ctl.await_lines(run, "ready", 2)
    ctl("stop", run)
    records = ctl.records(run, "--rank", "0")
    term = next(record for record in records if record["text"] == "got TERM")
    assert records[-1]["time"] - term["time"] > 1.5
    assert processes_of(run) == []


@pytest.mark.parametrize("command", [["saver.py"], ["sh", "-c", "python3 saver.py; echo not reached"]])
def test_a_rank_can_save_on_term_with_its_children_alive(ctl, command):
    run = ctl.launch(*command, nodes=1)
    ctl.await_lines(run, "ready", 1)
    ctl("stop", run)
    assert ctl.lines(run) == ["ready", "saved"]


def test_a_wrapper_that_keeps_term_to_itself_does_not_keep_it_from_the_rank(ctl):
    run = ctl.launch("sh", "-c", "trap : TERM; python3 linger.py; true", nodes=1, stop_grace=2)
    ctl.await_lines(run, "ready", 1)
    ctl("stop", run)
    assert "got TERM" in ctl.lines(run)


def test_a_stop_does_not_hide_the_failure_that_came_before_it(ctl, lab):
    run = ctl.launch("sh", "-c", "until [ -e finish ]; do sleep 0.1; done; exit 3")
    daemon_of(lab, "node1", run, "coordinator").kill()
    finish(lab, run)
    assert ctl.json("wait", run, status=1)["state"] == "failed"
    status = ctl.json("stop", run)
    assert (status["state"], status["cause"]["kind"]) == ("failed", "exit")


def test_clean_keeps_a_folder_that_another_run_uses(ctl, lab):
    first = ctl.launch("true")
    ctl("wait", first)
    second = ctl.launch("sleep", 600, sync=None, workdir=f"~/clusterctl/{first}")
    assert f"{first} stays, because {second} uses its folder" in ctl("clean", "--yes").stderr
    assert (lab.home("node1") / "clusterctl" / first).is_dir()
    ctl("stop", second)
    ctl("clean", "--yes")
    assert ctl.json("runs")["runs"] == []


def test_a_finished_run_leaves_no_daemon(ctl, lab):
    run = ctl.launch("linger.py", "daemon", stop_grace=0)
    ctl.await_lines(run, "ready", 2)
    finish(lab, run)
    ctl("wait", run)
    eventually(lambda: not processes_of(run), seconds=10)


def test_stop_will_not_guess_between_live_runs(ctl):
    first, second = ctl.launch("linger.py"), ctl.launch("linger.py")
    assert f"{first}, {second}" in ctl("stop", status=2).stderr
    ctl("stop", second)
    assert ctl.json("stop")["id"] == first


def test_a_killed_supervisor_fails_the_run_and_leaves_no_rank(ctl, lab):
    run = ctl.launch("sleep", 600)
    daemon_of(lab, "node2", run, "supervisor").kill()
    cause = ctl.json("wait", run, status=1)["cause"]
    assert (cause["kind"], cause["node"], cause["message"]) == ("supervisor", "node2", "its supervisor was killed")
    eventually(lambda: not processes_of(run), seconds=10)


def test_stop_ends_what_a_supervisor_and_its_watchdog_left(ctl, lab):
    run = ctl.launch("setsid", "--fork", "--wait", "sleep", 600)
    eventually(lambda: sum(each.name() == "sleep" for each in processes_of(run)) == 2)
    supervisor = daemon_of(lab, "node2", run, "supervisor")
    for process in (supervisor.parent(), supervisor):
        process.kill()
    eventually(lambda: "node2: its supervisor was killed" in ctl("status", run).stderr)
    ctl("stop", run)
    assert processes_of(run) == []
    assert ctl.json("status", run)["state"] == "stopped"


def test_without_its_coordinator_a_run_fences_itself_and_is_lost(ctl, lab):
    run = ctl.launch("linger.py", "stubborn", failure_timeout="3s")
    daemon_of(lab, "node1", run, "coordinator").kill()
    status = ctl.json("wait", run, status=1)
    assert (status["state"], status["cause"]["kind"], status["cause"]["node"]) == ("lost", "node_lost", "node1")
    eventually(lambda: not processes_of(run), seconds=10)


def test_a_run_that_finishes_without_its_coordinator_has_succeeded(ctl, lab):
    run = ctl.launch("linger.py")
    daemon_of(lab, "node1", run, "coordinator").kill()
    finish(lab, run)
    assert ctl.json("wait", run)["state"] == "succeeded"
    ctl("clean", run, "--yes")
    assert processes_of(run) == []


def test_strangers_on_the_heartbeat_port_are_ignored(ctl, lab):
    run = ctl.launch("linger.py")
    listening = daemon_of(lab, "node1", run, "coordinator").net_connections()
    address = next(each.laddr for each in listening if each.status == psutil.CONN_LISTEN)
    report = json.loads((lab.run_folder("node2", run) / "status.json").read_text())["report"] | {"stop_grace": 0}
    message = json.dumps({"node": "node2", "number": 1, "report": report, "leaving": False}).encode() + b"\n"
    without_certificate = ssl.create_default_context()
    without_certificate.check_hostname, without_certificate.verify_mode = False, ssl.CERT_NONE
    for wrap in (lambda plain: plain, without_certificate.wrap_socket):
        with contextlib.suppress(OSError), wrap(socket.create_connection(address, timeout=10)) as stranger:
            stranger.sendall(message)
            assert b"orders" not in stranger.recv(4096)
    finish(lab, run)
    assert ctl.json("wait", run)["state"] == "succeeded"


def test_interrupting_a_launch_stops_what_it_started(ctl):
    python = ctl.write("python", '#!/bin/sh\n[ "$1" = -c ] || sleep 600\n')
    python.chmod(0o755)
    launch = ctl.start("launch", ctl.job("report.py", name="abandoned", launcher="torchrun", python=str(python)))
    eventually(lambda: any(each.name() == "sleep" for each in processes_of("abandoned-")))
    launch.send_signal(signal.SIGINT)
    assert "interrupted" in launch.communicate()[1]
    assert launch.returncode == 130
    assert processes_of("abandoned-") == []


def test_clean_shows_asks_and_spares_what_is_not_its_own(ctl, lab, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/precious").touch()
    live = ctl.launch("linger.py")
    in_own_folder = ctl.launch("true", sync=None, workdir=str(tmp_path / "mine"))
    done = ctl.launch("ln", "-s", tmp_path / "mine", "link")
    ctl("wait", done)
    ctl("wait", in_own_folder)
    workdir = lab.home("node1") / "clusterctl" / done
    assert str(workdir) in ctl("clean", status=2).stdout
    assert ctl.json("clean", "--older-than", "1h", "--yes")["runs"] == []
    assert "Stop it first" in ctl("clean", live, "--yes", status=1).stderr
    assert workdir.exists()
    ctl("clean", "--yes")
    assert not workdir.exists()
    assert os.listdir(tmp_path / "mine") == ["precious"]
    assert [run["id"] for run in ctl.json("runs")["runs"]] == [live]
    ctl("stop", live)


def test_a_run_stored_in_format_1_still_opens(ctl, lab):
    for node in ("node1", "node2"):
        shutil.copytree(FIXTURES / "format-1/run" / node, lab.run_folder(node, "stored-abc234"))
    status = ctl.json("status", "stored")
    assert (status["state"], status["world_size"], status["nodes"]) == ("failed", 2, ["node1", "node2"])
    assert (status["cause"]["node"], status["cause"]["rank"]) == ("node2", 1)
    assert ctl.lines("stored", "--rank", "0") == ["my last words"]
    assert ctl.lines("stored", "--rank", "1")[-1] == "ValueError: the data is upside down"
