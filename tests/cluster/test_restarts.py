"""Attempts, spares, hangs, `restart` and `drain`, on loopback nodes."""

import json
import os
import signal
import sys
from typing import NamedTuple

import psutil
import pytest

from harness import Lab, User, daemon_of, eventually, processes_of

QUICK = {"failure_timeout": "3s", "stop_grace": "1s"}


class Start(NamedTuple):
    node: str
    rank: int
    world_size: int
    port: int
    pid: int
    words: list


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("three"), "loopback", 3) as lab:
        yield lab


@pytest.fixture
def ctl(user, lab, tmp_path):
    (tmp_path / "orders").mkdir()
    user.orders = tmp_path / "orders"
    yield lab.admit(user)
    if any(lab.folder.glob("nodes/*/home/.local/state/clusterctl/drained.json")):
        lab.restore_afresh()
        for file in lab.folder.glob("nodes/*/home/.local/state/clusterctl/drained.json"):
            file.unlink()


def resumer(ctl, *words, **keys):
    return ctl.job("resumer.py", *words, env={"ORDERS": str(ctl.orders)}, **QUICK | keys)


def starts(lab, run, attempt, count):
    """Read from the nodes' disks, so that no controller is attached."""

    def found():
        text = "".join(log.read_text() for log in lab.folder.glob(f"nodes/*/home/.local/state/*/runs/{run}/logs/*"))
        lines = [line.split()[6:] for line in text.splitlines() if f"| ready {attempt} " in line]
        each = [Start(node, *map(int, rest[:4]), rest[4:]) for node, *rest in lines]
        return len(each) == count and sorted(each, key=lambda start: start.rank)

    return eventually(found)


def placement(attempt):
    return [(start.node, start.rank, start.world_size) for start in attempt]


def finish(ctl, run, attempt):
    (ctl.orders / str(attempt)).touch()
    return ctl.json("wait", run)


def test_a_killed_rank_is_restarted_on_a_fresh_port_until_the_restarts_are_used(ctl, lab):
    run = ctl.json("launch", resumer(ctl, restarts=2, nodes=2))["id"]
    ports = []
    for attempt in (1, 2, 3):
        ranks = starts(lab, run, attempt, 2)
        assert placement(ranks) == [("node1", 0, 2), ("node2", 1, 2)]
        ports.append(ranks[0].port)
        os.kill(ranks[1].pid, signal.SIGKILL)
    status = ctl.json("wait", run, status=1)
    assert (status["attempt"], status["cause"]["rank"]) == (3, 1)
    assert status["not_restarted"] == "it has used all of its restarts"
    assert [past["attempt"] for past in status["history"]] == [1, 2]
    assert ports[0] != ports[1] != ports[2]
    assert {record["attempt"] for record in ctl.records(run)} == {1, 2, 3}
    eventually(lambda: not processes_of(run), seconds=10)


@pytest.mark.parametrize(
    ("program", "attempts", "reason"),
    [
        ("import no_such_module", 1, "a restart cannot mend this fault"),
        ("print('step 7'); 1 / 0", 2, "the same fault came again, with no progress between"),
        ("import os; print('step', os.environ['CLUSTERCTL_ATTEMPT']); 1 / 0", 3, "it has used all of its restarts"),
    ],
)
def test_what_a_restart_would_not_mend_is_not_restarted(ctl, program, attempts, reason):
    done = ctl("launch", ctl.job("python3", "-c", program, nodes=1, restarts=2), "--follow", status=1)
    assert f"It was not restarted: {reason}." in done.stderr
    assert ctl.json("status")["attempt"] == attempts


def test_a_sigterm_between_two_attempts_fails_the_new_one(ctl):
    ctl.write("code/setup.sh", '[ ! -e crashed ] || kill -TERM "$PPID"')
    program = "import os; os.path.exists('crashed') or (open('crashed', 'w'), 1 / 0)"
    run = ctl.launch("python3", "-c", program, nodes=1, restarts=1, source="setup.sh")
    status = ctl.json("wait", run, status=1)
    assert (status["attempt"], status["cause"]["message"]) == (2, "its supervisor was sent SIGTERM, as at a shutdown")


def test_a_lost_nodes_rank_goes_to_the_spare_and_the_node_is_drained(user, ctl, lab):
    lab.admit(user, head="node2")
    run = ctl.json("launch", resumer(ctl, "seat={{ node_rank }}", restarts=1, spares=1, before=[["touch", "prepared"]]))
    assert (run["nodes"], run["spares"]) == (["node1", "node2"], ["node3"])
    starts(lab, run["id"], 1, 2)
    lab("kill", "node1")
    second = starts(lab, run["id"], 2, 2)
    assert placement(second) == [("node3", 0, 2), ("node2", 1, 2)]
    assert [start.words for start in second] == [["seat=0"], ["seat=1"]]
    assert (lab.home("node3") / "clusterctl" / run["id"] / "prepared").exists()
    status = finish(ctl, run["id"], 2)
    assert (status["nodes"], status["attempt"], status["cause"]["kind"]) == (["node3", "node2"], 2, "node_lost")
    assert "node1" in ctl.json("drain")["drained"]
    plan = ctl("launch", ctl.job("true"), "--dry-run", "--json")
    assert json.loads(plan.stdout)["nodes"] == ["node2", "node3"]
    assert f"Leaving out node1, drained: {run['id']}: it stopped answering" in plan.stderr


def test_a_job_goes_on_smaller_in_a_size_that_it_allows(ctl, lab):
    requirement = {"that": "{{ world_size != 2 }}"}
    run = ctl.json("launch", resumer(ctl, "batch={{ 12 // world_size }}", restarts=1, min_nodes=1, require=requirement))
    assert starts(lab, run["id"], 1, 3)[0].words == ["batch=4"]
    lab("kill", "node2")
    (alone,) = starts(lab, run["id"], 2, 1)
    assert (alone.node, alone.world_size, alone.words) == ("node1", 1, ["batch=12"])
    assert finish(ctl, run["id"], 2)["world_size"] == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_no_rank_outlives_a_killed_or_frozen_supervisor(ctl, lab, number):
    run = ctl.json("launch", resumer(ctl, restarts=1, spares=1))["id"]
    old = psutil.Process(starts(lab, run, 1, 2)[1].pid)
    supervisor = daemon_of(lab, "node2", run, "supervisor")
    supervisor.send_signal(number)
    second = starts(lab, run, 2, 2)
    assert not old.is_running() or old.status() == psutil.STATUS_ZOMBIE
    assert second[1].node == ("node2" if number == signal.SIGKILL else "node3")
    if number == signal.SIGSTOP:
        supervisor.resume()
    finish(ctl, run, 2)
    eventually(lambda: not processes_of(run), seconds=30)


def test_a_frozen_supervisor_does_not_blame_the_ranks_that_its_watchdog_killed(ctl, lab):
    run = ctl.json("launch", resumer(ctl, nodes=1))["id"]
    rank = psutil.Process(starts(lab, run, 1, 1)[0].pid)
    supervisor = daemon_of(lab, "node1", run, "supervisor")
    supervisor.suspend()
    eventually(lambda: rank.status() == psutil.STATUS_ZOMBIE)
    supervisor.resume()
    eventually(lambda: not processes_of(run))
    report = json.loads((lab.run_folder("node1", run) / "status.json").read_text())["report"]
    assert [each["kind"] for each in report["failures"]] == ["node_lost"]


@pytest.mark.parametrize("launcher", ["direct", pytest.param("torchrun", marks=pytest.mark.slow)])
def test_no_rank_outlives_a_supervisor_that_is_killed_with_its_watchdog(ctl, lab, launcher):
    run = ctl.json("launch", resumer(ctl, nodes=1, launcher=launcher, python=sys.executable))["id"]
    rank = psutil.Process(starts(lab, run, 1, 1)[0].pid)
    supervisor = daemon_of(lab, "node1", run, "supervisor")
    for process in (supervisor.parent(), supervisor):
        process.kill()
    eventually(lambda: not rank.is_running() or rank.status() == psutil.STATUS_ZOMBIE, seconds=10)
    ctl("stop", run)


def test_the_next_launch_ends_what_a_supervisor_and_its_watchdog_left(ctl, lab):
    run = ctl.launch("setsid", "--fork", "--wait", "sleep", 600, nodes=1)
    eventually(lambda: [each for each in processes_of(run) if each.name() == "sleep"])
    supervisor = daemon_of(lab, "node1", run, "supervisor")
    for process in (supervisor.parent(), supervisor):
        process.kill()
    assert "node1: its supervisor was killed" in ctl("status", run).stderr
    assert [each for each in processes_of(run) if each.name() == "sleep"]
    ctl.launch("true")
    assert not [each for each in processes_of(run) if each.name() == "sleep"]
    ctl("stop", run)


def test_restart_continues_a_stopped_run_from_another_machine_and_takes_edits(ctl, lab, tmp_path):
    ctl.write("note.j2", "{{ label }}")
    job = resumer(ctl, "{{ label }}", nodes=2, vars={"label": "unset"}, files={"note": "note.j2"})
    ctl.write("code/old.txt", "to be removed")
    run = ctl.json("launch", job, "-e", "label=given")["id"]
    assert "Stop it first" in ctl("restart", status=1).stderr
    workdir = lab.home("node2") / "clusterctl" / run
    for node in ("node1", "node2"):
        (lab.home(node) / "clusterctl" / run / "made").write_text("by the job")
    ctl("stop")
    (tmp_path / "other").mkdir()
    other = lab.admit(User(tmp_path / "other"))
    ctl.cwd.rename(hidden := tmp_path / "hidden")
    assert other.json("restart")["attempt"] == 2
    assert starts(lab, run, 2, 2)[1].words == ["given"]
    hidden.rename(ctl.cwd)
    (ctl.orders / "2").write_text("3")
    ctl("wait", status=1)
    (ctl.cwd / "code/old.txt").unlink()
    ctl.write("code/resumer.py", "print('edited', open('note').read(), open('made').read())")
    ctl.write("code/clash", "from the controller")
    (workdir / "clash").write_text("by the job")
    done = ctl("restart", run, "--sync", "--follow", "-e", "label=new")
    assert sorted(done.stdout.splitlines()) == [f"[node{n + 1} rank {n}] edited new by the job" for n in (0, 1)]
    assert not (workdir / "old.txt").exists()
    assert {path.name: path.read_text() for path in workdir.glob("*.before-*")} == {
        "clash.before-attempt-3": "by the job"
    }
    status = ctl.json("status", run)
    assert [(past["attempt"], past["kind"]) for past in status["history"]] == [(1, "stopped"), (2, "exit")]
    assert "has succeeded" in ctl("restart", status=1).stderr


def test_an_attached_launch_restarts_a_run_whose_coordinators_node_is_lost(ctl, lab):
    with ctl.start("launch", resumer(ctl, restarts=1, spares=1, name="attached"), "--follow") as follower:
        follower.stdout.readline()
        run = ctl.json("status", "attached")["id"]
        lab("kill", "node1")
        assert placement(starts(lab, run, 2, 2)) == [("node3", 0, 2), ("node2", 1, 2)]
        (ctl.orders / "2").touch()
        _, output = follower.communicate()
    assert follower.returncode == 0, output
    assert "node1" in ctl.json("drain")["drained"]


def test_restart_goes_on_smaller_only_on_request(ctl, lab):
    run = ctl.json("launch", resumer(ctl))["id"]
    lab("kill", "node3")
    ctl("wait", run, status=1)
    assert "changes the global batch, add --min-nodes 2" in ctl("restart", status=1).stderr
    assert "Going on without node3, on 2 nodes" in ctl("restart", "--min-nodes", 2).stderr
    assert placement(starts(lab, run, 2, 2)) == [("node1", 0, 2), ("node2", 1, 2)]
    lab("restore")
    ctl("stop")
    ctl("undrain", "node3")
    assert ctl.json("restart")["nodes"] == ["node1", "node2", "node3"]
    assert finish(ctl, run, 3)["warnings"] == []


def counting(ctl, **keys):
    """Each part adds its name to a file. The upload fails until there is an order."""
    upload = 'echo upload >> ran; echo "$1" > target; test -e "$ORDERS/$CLUSTERCTL_ATTEMPT"'
    after = [
        ["sh", "-c", "echo evaluate >> ran"],
        {"run": ["sh", "-c", upload, "sh", "{{ bucket }}"], "where": "first"},
    ]
    keys |= {"before": [["sh", "-c", "echo prepare >> ran"]], "after": after, "env": {"ORDERS": str(ctl.orders)}}
    return ctl.launch(
        "sh", "-c", "echo train$1 >> ran", "sh", "{{ lr }}", nodes=2, vars={"lr": 1, "bucket": "a"}, **keys
    )


def ran(lab, run):
    return (lab.home("node1") / "clusterctl" / run / "ran").read_text().split()


def test_a_failed_upload_is_tried_again_alone(ctl, lab):
    (ctl.orders / "2").touch()
    run = counting(ctl, restarts=1)
    assert ctl.json("wait", run)["attempt"] == 2
    assert ran(lab, run) == ["prepare", "train1", "evaluate", "upload", "upload"]


def test_restart_trains_again_only_if_the_training_has_changed_and_keeps_the_old_values(ctl, lab):
    run = counting(ctl)
    assert "To run only the steps that are left" in ctl("wait", run, status=1).stderr
    ctl("restart", run, "-e", "bucket=b", "--follow", status=1)
    assert ran(lab, run) == ["prepare", "train1", "evaluate", "upload", "upload"]
    (ctl.orders / "3").touch()
    ctl("restart", run, "-e", "lr=2", "--follow")
    assert ran(lab, run)[5:] == ["prepare", "train2", "evaluate", "upload"]
    assert [past["changed"] for past in ctl.json("status")["history"]] == [{"bucket": ["a", "b"]}, {"lr": ["1", "2"]}]
    assert "with lr=1 (then 2)" in ctl("status").stdout


def test_restart_trains_again_after_a_failed_step_if_the_script_was_edited_or_on_request(ctl):
    ctl.write("code/train.py", "print('first')")
    run = ctl.launch("train.py", nodes=1, after=[["false"]])
    ctl("wait", run, status=1)
    assert "first" not in ctl("restart", "--sync", "--follow", status=1).stdout
    assert "first" in ctl("restart", "--retrain", "--follow", status=1).stdout
    ctl.write("code/train.py", "print('second')")
    assert "second" in ctl("restart", "--sync", "--follow", status=1).stdout


def test_restart_takes_an_edited_job_whose_earlier_form_can_no_longer_be_filled_in(user, ctl, lab):
    lab.admit(user, vars={"word": "old"})
    ctl("wait", ctl.launch("echo", "{{ word }}", nodes=1))
    lab.admit(user)
    ctl.job("echo", "new", nodes=1)
    assert "new" in ctl("restart", "--sync", "--follow").stdout


def test_a_run_resumes_from_anothers_files(ctl):
    first = ctl.launch("sh", "-c", "mkdir saved; echo $RANK > saved/state; echo old > report.py", nodes=2)
    ctl("wait", first)
    job = ctl.job("sh", "-c", "cat saved/state; grep -c old report.py; true", nodes=2)
    lines = ctl("launch", job, "--resume-from", first, "--follow").stdout.splitlines()
    assert [line for line in lines if "node2" in line] == ["[node2 rank 1] 1", "[node2 rank 1] 0"]
    assert "has no files on node3" in ctl("launch", ctl.job("true"), "--resume-from", first, status=1).stderr


def test_two_live_runs_may_not_save_in_one_folder_from_different_nodes(ctl, tmp_path):
    first = ctl.launch("sleep", 600, nodes=1, checkpoints=str(tmp_path / "saves"))
    assert f"{first} has not ended, and saves in" in ctl("launch", "job.yaml", "--limit", "node2", status=1).stderr
    ctl("stop", first)


def test_two_live_runs_may_not_save_in_one_folder(ctl):
    first = ctl.launch("sleep", 600, nodes=1, checkpoints="~/saves")
    assert f"{first} has not ended, and saves in" in ctl("launch", "job.yaml", status=1).stderr
    ctl("stop", first)
    second = ctl.json("launch", "job.yaml")["id"]
    assert f"{second} has not ended, and saves in" in ctl("restart", first, status=1).stderr
    ctl("stop", second)


def test_drained_nodes_are_left_out_until_undrained(ctl):
    assert "fan 2" in ctl("drain", "node1", "--reason", "fan 2").stdout
    assert ctl.json("launch", ctl.job("true", nodes=2), "--dry-run")["nodes"] == ["node2", "node3"]
    assert "without the drained node1" in ctl("launch", ctl.job("true", nodes=3), status=1).stderr
    assert ctl.json("undrain", "node1") == {"drained": {}}
    assert ctl.json("launch", ctl.job("true", nodes=2), "--dry-run")["nodes"] == ["node1", "node2"]
