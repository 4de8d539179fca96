import hashlib
import json
import os
import secrets
import socket
import sys

import pytest

from harness import PROGRAMS, eventually, living, processes_of

LAUNCHERS = [
    "direct",
    pytest.param("torchrun", marks=pytest.mark.slow),
    pytest.param("deepspeed", marks=pytest.mark.slow),
]

AWKWARD_JOB = r"""
launcher: LAUNCHER
python: PYTHON
sync: code
vars: {rate: 1e-4, version: 12.10}
command: [report.py, "two words", 'it''s "quoted"', $HOME, '${local_rank}', '{"a": {"b": [1]}}', "line\nbreak", "",
          1e-4, 12.10, 007, no, ~, "{{ rate }}", "v{{ version }}", "{% raw %} {# #}", --help, "*", "é☃"]
env:
  SPACES: "  a  b  "
  DOLLAR: $PATH:`id`
  JSON: '{"a": "b\"c"}'
  LINES: "one\ntwo\n"
  EMPTY: ""
  NOTHING:
  RATE: 1e-4
  VERSION: 12.10
  TIME: 12:30
  CUDA_VISIBLE_DEVICES: 4,5
"""


def reports(ctl, run):
    ctl("wait", run)
    return {r["rank"]: json.loads(r["text"]) for r in ctl.records(run) if r["rank"] is not None}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_arguments_and_environment_arrive_exactly_as_written(ctl, launcher):
    ctl.job("unused")
    job = ctl.write("awkward.yaml", AWKWARD_JOB.replace("LAUNCHER", launcher).replace("PYTHON", sys.executable))
    run = ctl.json("launch", job, "--", "{{ not a template }}", "", "-i", "a\nb")["id"]
    found = reports(ctl, run)
    assert sorted(found) == [0, 1]
    for report in found.values():
        assert report["argv"] == [
            *("two words", 'it\'s "quoted"', "$HOME", "${local_rank}", '{"a": {"b": [1]}}', "line\nbreak", ""),
            *("1e-4", "12.10", "007", "no", "~", "1e-4", "v12.10", "{% raw %} {# #}", "--help", "*", "é☃"),
            *("{{ not a template }}", "", "-i", "a\nb"),
        ]
        expected = {
            "SPACES": "  a  b  ",
            "DOLLAR": "$PATH:`id`",
            "JSON": '{"a": "b\\"c"}',
            "LINES": "one\ntwo\n",
            "EMPTY": "",
            "NOTHING": "",
            "RATE": "1e-4",
            "VERSION": "12.10",
            "TIME": "12:30",
            "CUDA_VISIBLE_DEVICES": "4,5",
        }
        assert {name: report["env"][name] for name in expected} == expected


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_ranks_follow_inventory_order_on_uneven_nodes(user, lab, launcher):
    ctl = lab.admit(user, nodes={"node1": {"slots": 2}, "node2": {"slots": 1}})
    run = ctl.launch("report.py", launcher=launcher, python=sys.executable)
    seen = {rank: report["env"] for rank, report in reports(ctl, run).items()}
    assert {rank: (env["RANK"], env["LOCAL_RANK"], env["CLUSTERCTL_NODE"]) for rank, env in seen.items()} == {
        0: ("0", "0", "node1"),
        1: ("1", "1", "node1"),
        2: ("2", "0", "node2"),
    }
    shared = ("WORLD_SIZE", "MASTER_ADDR", "CLUSTERCTL_RUN", "CLUSTERCTL_ATTEMPT")
    assert {tuple(env[name] for name in shared) for env in seen.values()} == {("3", "127.0.0.1", run, "1")}
    assert len({env["MASTER_PORT"] for env in seen.values()}) == 1


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_secret_reaches_the_ranks_and_is_in_no_file_and_no_argv(ctl, lab, launcher):
    token = f"hf_{secrets.token_hex(16)}"
    job = ctl.job("secret.py", launcher=launcher, python=sys.executable, secrets=["TOKEN"])
    planned = ctl("launch", job, "--dry-run", env={"TOKEN": token})
    launched = ctl("launch", job, env={"TOKEN": token})
    run = launched.stdout.strip()
    ctl.await_lines(run, "careless", 2)
    assert not [each for each in living() if token in str(each.info["cmdline"])]
    files = [path for root in (lab.folder, ctl.home, ctl.cwd) for path in root.rglob("*") if path.is_file()]
    assert lab.run_folder("node1", run) / "spec.json" in files
    assert not [path for path in files if token.encode() in path.read_bytes()]
    assert token not in planned.stdout + planned.stderr + launched.stderr
    assert set(ctl.lines(run)) == {f"digest {hashlib.sha256(token.encode()).hexdigest()}", "careless ***"}
    ctl("stop", run)


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize(
    ("manner", "kind", "message"),
    [
        ("exception", "exit", "rank 2 exited with status 1: ValueError: the data is upside down"),
        ("signal", "signal", "rank 2 was killed by SIGKILL"),
    ],
)
def test_one_failed_rank_ends_the_rest_after_they_report(ctl, tmp_path, launcher, manner, kind, message):
    job = ctl.job(
        "crash.py", 2, manner, tmp_path / "crashed", launcher=launcher, python=sys.executable, procs_per_node=2
    )
    run = ctl.json("launch", job, status=None)["id"]  # The rank may fail before all the others have started.
    status = ctl.json("wait", run, status=1)
    assert status["state"] == "failed"
    assert {key: status["cause"][key] for key in ("kind", "node", "rank", "message")} == {
        "kind": kind,
        "node": "node2",
        "rank": 2,
        "message": message,
    }
    # Rank 3 shares the failed rank's launcher, which left to itself would have killed it at once.
    assert 3 in [record["rank"] for record in ctl.records(run, "--grep", "my last words")]
    eventually(lambda: not processes_of(run), seconds=10)


def test_the_controllers_locale_does_not_change_what_arrives(ctl):
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    run = ctl.json("launch", ctl.job("report.py", "é☃"), "--", "ü", env=ascii_only)["id"]
    assert reports(ctl, run)[0]["argv"] == ["é☃", "ü"]


def test_the_job_can_choose_the_interface(ctl):
    env = reports(ctl, ctl.launch("report.py", env={"GLOO_SOCKET_IFNAME": "mine"}))[0]["env"]
    loopback = socket.if_indextoname(1)
    assert (env["GLOO_SOCKET_IFNAME"], env["NCCL_SOCKET_IFNAME"]) == ("mine", f"={loopback}")


def test_an_interface_in_nccl_conf_is_left_alone(ctl, lab):
    settings = lab.home("node2") / ".nccl.conf"
    settings.write_text("NCCL_SOCKET_IFNAME=ib0\n")
    try:
        plans = ctl.json("launch", ctl.job("report.py"), "--dry-run")["plans"]
    finally:
        settings.unlink()
    assert ["NCCL_SOCKET_IFNAME" in plans[node]["env"] for node in ("node1", "node2")] == [True, False]


def test_a_dry_run_needs_no_environment_and_leaves_nothing(ctl):
    before = ctl.json("runs")
    shown = ctl(
        "launch", ctl.job("report.py", "a b", launcher="torchrun", python="/not/yet/python"), "--dry-run"
    ).stdout
    assert "--node-rank=1" in shown
    assert "/not/yet/python report.py 'a b'" in shown
    assert ctl.json("runs") == before


def test_sync_honours_gitignore_and_sends_only_what_changed(ctl, lab):
    job = ctl.job("report.py")
    code = ctl.cwd / "code"
    (code / "weights.bin").write_bytes(os.urandom(3_000_000))
    ctl.write("code/.gitignore", "*.log\ndata/\n")
    ctl.write("code/data/huge", "stays here")
    ctl.write("code/notes.log", "stays here")
    ctl.write("code/tools/go.sh", "#!/bin/sh\n").chmod(0o755)
    (code / "link").symlink_to("tools")
    first = ctl("launch", job)
    ctl.write("code/small.txt", "x" * 100)
    second = ctl("launch", job)
    assert "5.7 MiB had to travel" in first.stderr
    assert "200 B had to travel" in second.stderr
    run = second.stdout.strip()
    workdir = lab.home("node2") / "clusterctl" / run
    assert reports(ctl, run)[1]["cwd"] == str(workdir)
    added = {path.name for path in workdir.iterdir()} - {path.name for path in PROGRAMS.iterdir()}
    assert added == {".gitignore", "weights.bin", "tools", "link", "small.txt"}
    assert (workdir / "weights.bin").read_bytes() == (code / "weights.bin").read_bytes()
    assert os.access(workdir / "link/go.sh", os.X_OK)
    assert not (lab.home("node2") / "clusterctl" / first.stdout.strip() / "small.txt").exists()


def test_sync_never_carries_the_users_keys(user, lab):
    job = user.job("report.py")
    key = user.write("code/deploy_key", (lab.folder / "id_ed25519").read_text())
    user.write("code/.ssh/id_rsa", "private")
    user.write("code/.env", "TOKEN=private")
    (user.home / ".gitconfig").write_text("[core]\nexcludesFile = ~/ignore\n")
    (user.home / "ignore").write_text(".env\n")
    ctl = lab.admit(user, nodes={"node1": {"ssh": {"key": str(key)}}})
    workdir = lab.home("node2") / "clusterctl" / ctl.json("launch", job)["id"]
    assert [name for name in ("report.py", "deploy_key", ".ssh", ".env") if (workdir / name).exists()] == ["report.py"]
    assert "your whole home folder" in ctl("launch", ctl.job("true", sync=str(ctl.home)), status=2).stderr


def test_a_shared_work_root_gets_one_whole_copy(user, lab, tmp_path):
    ctl = lab.admit(user, work_root=str(tmp_path / "shared"))
    run = ctl.launch("report.py")
    assert {report["cwd"] for report in reports(ctl, run).values()} == {str(tmp_path / "shared" / run)}
    assert os.listdir(tmp_path / "shared") == [run]
    ctl("clean", run, "--yes")
    assert os.listdir(tmp_path / "shared") == []


def test_a_head_without_slots_coordinates_and_does_not_train(user, lab):
    ctl = lab.admit(user, head="node1", nodes={"node1": {"slots": 0}})
    status = ctl.json("wait", ctl.launch("report.py"))
    assert (status["nodes"], status["coordinator"], status["world_size"]) == (["node2"], "node1", 1)


@pytest.mark.parametrize(
    ("command", "keys", "expected"),
    [
        ("missing.py", {}, "node[1-2]: missing.py would be missing from the working directory"),
        ("reprot.py", {}, "Did you mean 'report.py'?"),
        ("/no/such/script.py", {}, "node[1-2]: the script /no/such/script.py does not exist"),
        ("no-such-program", {}, "node[1-2]: the program no-such-program is missing"),
        ("report.py", {"python": "/no/python"}, "node[1-2]: the Python /no/python does not exist"),
        ("report.py", {"sync": None, "workdir": "/no/folder"}, "node[1-2]: the workdir /no/folder does not exist"),
    ],
)
def test_what_is_missing_is_named_and_no_rank_starts(ctl, command, keys, expected):
    before = ctl.json("runs")
    assert expected in ctl("launch", ctl.job(command, **keys), status=1).stderr
    assert [run["id"] for run in ctl.json("runs")["runs"]] == [run["id"] for run in before["runs"]]


def test_a_link_to_a_script_must_lead_to_one_that_travels(ctl):
    job = ctl.job("link.py")
    link = ctl.cwd / "code/link.py"
    link.symlink_to("report.py")
    ctl("launch", job, "--follow")
    link.unlink()
    link.symlink_to("../" + ctl.write("outside.py", "print('from outside')").name)
    assert ctl("launch", job, "--follow").stdout.count("from outside") == 2
    link.unlink()
    link.symlink_to("../absent.py")
    assert "It is not in the synced folder" in ctl("launch", job, status=1).stderr


def test_a_python_without_torch_points_to_bootstrap(ctl, tmp_path):
    os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-m", "venv", "--without-pip", str(tmp_path / "bare")])
    output = ctl(
        "launch", ctl.job("report.py", launcher="torchrun", python=str(tmp_path / "bare/bin/python")), status=1
    )
    assert "has no torch" in output.stderr
    assert "clusterctl bootstrap" in output.stderr


def test_a_launch_that_fails_on_one_node_leaves_nothing_on_the_other(user, lab):
    ctl = lab.admit(user, work_root="~/blocked")
    (lab.home("node2") / "blocked").write_text("a file, where a folder is needed")
    output = ctl("launch", ctl.job("linger.py", name="halfway"), "--skip-checks", status=1).stderr
    assert "node2: cannot fill a working directory" in output
    assert not processes_of("halfway-")
    assert list((lab.home("node1") / "blocked").iterdir()) == []
    assert "halfway" not in ctl("runs").stdout


def test_a_launcher_that_dies_on_one_node_fails_the_launch_and_ends_the_other(ctl, lab):
    """The stand-in passes the checks, and then on node2 fails where torchrun would have started."""
    script = (
        '#!/bin/sh\n[ "$1" = -c ] && exit\n[ $CLUSTERCTL_NODE = node2 ] && echo broken install && exit 3\nsleep 600\n'
    )
    python = ctl.write("python", script)
    python.chmod(0o755)
    status = ctl.json("launch", ctl.job("report.py", launcher="torchrun", python=str(python)), status=1)
    assert (status["state"], status["cause"]["kind"], status["cause"]["node"]) == ("failed", "launcher", "node2")
    assert status["cause"]["tail"] == ["broken install"]
    eventually(lambda: not processes_of(status["id"]), seconds=10)


def test_follow_exits_as_wait_does(ctl, tmp_path):
    assert "[node2 rank 1] {" in ctl("launch", ctl.job("report.py"), "--follow").stdout
    failed = ctl("launch", ctl.job("crash.py", 0, "exception", tmp_path / "crashed"), "--follow", status=1)
    assert "node1: rank 0 exited with status 1" in failed.stderr
