"""Activation, steps, rendered files, outputs and devices, on loopback nodes."""

import json
import os
import secrets
import shutil
import subprocess
import sys

import pytest

from harness import eventually, processes_of

NODES = ("node1", "node2")


def sh(line):
    return ["sh", "-c", line]


def environments(ctl, **keys):
    run = ctl.launch("report.py", **keys)
    ctl("wait", run)
    return [json.loads(record["text"])["env"] for record in sorted(ctl.records(run), key=lambda each: each["rank"])]


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def test_a_venv_a_script_and_prepend_make_the_environment_in_that_order(ctl, lab):
    token = secrets.token_hex(12)
    for node in NODES:
        venv = lab.home(node) / "clusterctl/envs/mine"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        write(lab.home(node) / "token.sh", f"export TOKEN={token}")
    script = 'echo chatter; export SEEN="$VIRTUAL_ENV $# $KEPT" KEPT=lost GLOO_SOCKET_IFNAME=theirs LIBS=/old'
    ctl.write("code/set up.sh", script)
    keys = {"venv": "mine", "source": ["set up.sh"], "env": {"KEPT": "job"}, "prepend": {"LIBS": ["~/lib", "src"]}}
    for node, env in zip(NODES, environments(ctl, **keys), strict=True):
        home = lab.home(node)
        assert env["PATH"].startswith(f"{home}/clusterctl/envs/mine/bin:")
        assert env["SEEN"] == f"{home}/clusterctl/envs/mine 0 job"
        assert (env["KEPT"], env["GLOO_SOCKET_IFNAME"]) == ("job", "theirs")
        assert env["LIBS"] == f"{home}/lib:{home}/clusterctl/{env['CLUSTERCTL_RUN']}/src:/old"
    # What a script exports may be a secret.
    run = ctl.launch(*sh('test -n "$TOKEN"'), source="~/token.sh")
    ctl("wait", run)
    assert not [
        file for file in lab.run_folder("node1", run).rglob("*.*") if token in str(file.is_file() and file.read_bytes())
    ]


@pytest.mark.slow
def test_a_conda_environment_is_found_by_name_and_activated_with_its_hooks(ctl, lab, oldest_python):
    if not (oldest_python.parent.parent / "conda-meta").exists():
        pytest.skip("the Python 3.8 here is not a conda environment")
    for node in NODES:
        prefix = lab.home(node) / "miniconda3/envs/py38"
        shutil.copytree(oldest_python.parent.parent / "conda-meta", prefix / "conda-meta")
        (prefix / "bin").symlink_to(oldest_python.parent)
        write(prefix / "etc/conda/activate.d/cuda.sh", "export FROM_HOOK=$CONDA_PREFIX/cuda; false")
        write(prefix / "conda-meta/state", '{"env_vars": {"FROM_STATE": "set"}}')
    program = "import os, sys; print(sys.version_info[:2], os.environ['FROM_HOOK'], os.environ['FROM_STATE'])"
    output = ctl("launch", ctl.job("python", "-c", program, conda="py38"), "--follow").stdout
    assert f"[node2 rank 1] (3, 8) {lab.home('node2')}/miniconda3/envs/py38/cuda set" in output
    missing = ctl.job("report.py", conda="py39")
    ctl("launch", missing, "--dry-run")
    assert (
        "node[1-2]: there is no conda environment 'py39'\n  This node has: py38."
        in ctl("launch", missing, status=1).stderr
    )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"venv": "absent"}, "node[1-2]: there is no virtual environment 'absent'"),
        ({"source": "/no/set_env.sh"}, "node[1-2]: the set-up script /no/set_env.sh does not exist"),
        ({"source": "bad.sh"}, "a set-up script failed: no licence"),
    ],
)
def test_an_environment_that_cannot_be_activated_starts_nothing(ctl, keys, expected):
    ctl.write("code/bad.sh", "echo no licence >&2; exit 3")
    assert expected in ctl("launch", ctl.job("report.py", name="inactive", **keys), status=1).stderr
    assert "inactive" not in ctl("runs").stdout


def test_steps_run_in_order_where_they_should_and_with_a_barrier_between(user, lab, tmp_path):
    ctl = lab.admit(user)
    diary = tmp_path / "diary"

    def noting(what, delay=0):
        return sh(
            f'[ $CLUSTERCTL_NODE = node2 ] && sleep {delay}; echo {what} $CLUSTERCTL_NODE >> "$DIARY"; echo {what}'
        )

    job = ctl.job(
        *noting("train", 0.3),
        env={"DIARY": str(diary)},
        before=[
            noting("every", 0.3),
            {"run": noting("first"), "where": "first", "name": "On the first"},
            {"run": noting("shared"), "where": "filesystem", "creates": str(tmp_path / "shared/product")},
            {"run": noting("local"), "where": "filesystem"},
            {"run": noting("done"), "creates": "report.py"},
            {"run": noting("unwanted"), "when": "{{ world_size > 2 }}"},
        ],
        after=[{"run": noting("after"), "when": "{{ node_rank == 1 }}"}],
    )
    done = ctl("launch", job, "--follow")
    lines = [line.split() for line in diary.read_text().splitlines()]
    assert [what for what, _ in lines] == [
        "every",
        "every",
        "first",
        "shared",
        "local",
        "local",
        "train",
        "train",
        "after",
    ]
    assert (lines[2][1], lines[-1][1]) == NODES
    assert "[node1 before] ==> On the first\n[node1 before] first\n" in done.stdout
    assert "[node2 after] after\n" in done.stdout
    assert os.listdir(tmp_path / "shared") == []


def test_a_step_that_died_with_its_claim_on_a_filesystem_is_run_by_the_next_attempt(ctl, tmp_path):
    product = str(tmp_path / "shared/product")
    dying_once = sh('[ $CLUSTERCTL_ATTEMPT = 1 ] && kill -KILL $PPID || touch "$PRODUCT"')
    step = {"run": dying_once, "where": "filesystem", "creates": product}
    ctl("launch", ctl.job("cat", product, env={"PRODUCT": product}, before=[step], restarts=1), "--follow")
    assert os.listdir(tmp_path / "shared") == ["product"]


def test_a_head_that_does_not_train_sits_out_the_steps(user, lab):
    ctl = lab.admit(user, head="node1", nodes={"node1": {"slots": 0}})
    steps = [{"run": ["touch", "made"], "where": "first", "share": ["made"]}, ["echo", "prepared"]]
    output = ctl("launch", ctl.job("ls", "made", before=steps, after=[["echo", "finished"]]), "--follow").stdout
    assert [line for line in output.splitlines() if "==>" not in line] == [
        *("[node2 before] prepared", "[node2 rank 0] made", "[node2 after] finished")
    ]


def test_what_the_first_node_made_is_shared_and_only_what_is_lacking_travels(ctl, lab):
    make = "mkdir -p ~/data/sub; head -c 3000000 /dev/urandom > ~/data/sub/big; ln -s sub ~/data/link; touch ~/data/ok"
    step = {"name": "Data", "run": sh(make), "where": "first", "creates": "~/data/ok", "share": ["~/data"]}
    job = ctl.job("true", before=[step])
    assert "Data: copied 2 of its files from node1" in ctl("launch", job, "--follow").stdout
    made = (lab.home("node1") / "data/sub/big").read_bytes()
    assert (lab.home("node2") / "data/link/big").read_bytes() == made
    (lab.home("node2") / "data/sub/big").write_bytes(b"cut short")
    again = ctl("launch", job, "--follow").stdout
    assert "not needed" in again and "copied 1 of" in again
    assert (lab.home("node2") / "data/sub/big").read_bytes() == made
    cause = ctl.json("launch", ctl.job("true", before=[step | {"share": ["absent"]}]), status=1)["cause"]
    assert cause["node"] == "node1" and "absent: No such file" in cause["tail"][-1]


@pytest.mark.parametrize("part", ["before", "after"])
def test_a_failed_step_fails_the_run_and_nothing_later_runs(ctl, part):
    failing = {"name": "Fetch", "run": sh("[ $CLUSTERCTL_NODE = node1 ] && exec sleep 600; echo no route; exit 3")}
    job = ctl.job("echo", "trained", **{part: [failing, ["echo", "later"]]})
    run = json.loads(ctl("launch", job, "--json", "--follow", status=1).stdout.splitlines()[-1])
    assert {key: run["cause"][key] for key in ("kind", "node", "message")} == {
        "kind": "step",
        "node": "node2",
        "message": "the step 'Fetch' exited with status 3",
    }
    texts = [record["text"] for record in ctl.records(run["id"])]
    assert "later" not in texts and ("trained" in texts) == (part == "after")
    eventually(lambda: not processes_of(run["id"]), seconds=10)


def test_nothing_runs_after_a_failed_rank(ctl):
    output = ctl("launch", ctl.job(*sh("exit $RANK"), after=[["echo", "uploaded"]]), "--follow", status=1).stdout
    assert "uploaded" not in output


def test_a_step_goes_on_without_the_controller_and_can_be_stopped(ctl, tmp_path):
    step = {
        "name": "Tokenize",
        "run": sh("echo begun; exec sleep 600"),
        "where": "filesystem",
        "chdir": str(tmp_path / "d"),
    }
    with ctl.start("launch", ctl.job("true", name="slow", before=[step]), "--follow") as launching:
        eventually(lambda: "begun" in launching.stdout.readline())
        launching.kill()
    status = ctl.json("status", "slow")
    assert (status["state"], status["step"]) == ("starting", "Tokenize")
    assert ctl.json("stop", "slow")["state"] == "stopped"
    assert not processes_of(status["id"])
    assert os.listdir(tmp_path / "d") == []


def test_a_step_may_make_the_program(ctl):
    job = ctl.job("./made.sh", before=[sh("printf '#!/bin/sh\\necho made it' > made.sh; chmod +x made.sh")])
    assert ctl("launch", job, "--follow").stdout.count("] made it") == 2
    output = ctl("launch", ctl.job("/no/train.py", before=[["true"]]), "--follow", status=1).stderr
    assert "warning: node[1-2]: the script /no/train.py does not exist" in output


def test_a_rendered_file_follows_the_world_size(ctl):
    ctl.write(
        "config.j2", '{"batch": {{ micro * world_size }}{% if fast %}, "fast": {{ fast | to_json }}{% endif %}}\n'
    )
    job = ctl.job("cat", "conf/ds.json", files={"conf/ds.json": "config.j2"}, vars={"micro": 4}, procs_per_node=3)
    assert ctl("launch", job, "--follow", "-e", "fast=yes").stdout.count('{"batch": 24, "fast": true}') == 6
    assert '{"batch": 12}' in ctl("launch", job, "--dry-run", "--limit", "node1", "-e", "fast=no").stdout


def test_a_rendered_file_replaces_only_its_like_and_must_agree_on_shared_storage(ctl, tmp_path):
    ctl.write("note.j2", "{{ text }}")
    (tmp_path / "code").mkdir()
    job = ctl.job("true", sync=None, workdir=str(tmp_path / "code"), files={"note": "note.j2"}, vars={"text": "one"})
    ctl("launch", job)
    ctl("launch", job, "-e", "text=two")
    assert (tmp_path / "code/note").read_text() == "two"
    (tmp_path / "code/note").write_text("mine")
    assert "is not one that clusterctl rendered" in ctl("launch", job, status=1).stderr
    assert (tmp_path / "code/note").read_text() == "mine"


def test_nodes_that_share_a_workdir_cannot_have_different_files(user, lab, tmp_path):
    ctl = lab.admit(user, work_root=str(tmp_path / "shared"))
    ctl.write("note.j2", "{{ node_rank }}")
    assert (
        "note differs from node to node" in ctl("launch", ctl.job("true", files={"note": "note.j2"}), status=1).stderr
    )
    ctl("launch", ctl.job("true", files={"note{{ node_rank }}": "note.j2"}))


def test_outputs_are_gathered_or_uploaded(ctl, tmp_path):
    making = sh("mkdir adapter; echo $RANK > adapter/weights; echo $RANK > loss.txt")
    ctl("launch", ctl.job(*making, outputs={"paths": ["adapter/", "loss.txt"], "where": "first"}), "--follow")
    (folder,) = (ctl.cwd / "outputs").iterdir()
    assert sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()) == [
        *("node1/adapter/weights", "node1/loss.txt")
    ]
    ctl("wait", ctl.launch(*making, outputs={"paths": "loss.txt", "where": "every"}))
    assert ctl.json("outputs", "--to", "here")["paths"] == ["here/node1/loss.txt", "here/node2/loss.txt"]
    assert (ctl.cwd / "here/node2/loss.txt").read_text() == "1\n"
    upload = ["cp", "-r", "{{ output }}", f"{tmp_path}/bucket-{{{{ node }}}}"]
    ctl("launch", ctl.job(*making, outputs={"paths": ["adapter"], "upload": upload}), "--follow")
    assert [path.read_text() for path in tmp_path.glob("bucket-*/weights")] == ["0\n"]
    assert list((ctl.cwd / "outputs").iterdir()) == [folder]
    assert "node1: " in ctl("launch", ctl.job("true", outputs="absent"), "--follow", status=1).stderr
