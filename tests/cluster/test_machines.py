"""The main job on bare Debian machines, driven by the built wheel from outside the checkout."""

import re
import shlex
import subprocess
import sys
import sysconfig

import pytest

from harness import PROGRAMS, QUICK_PYTHON, REPOSITORY, Lab, User, eventually, processes_of

pytestmark = [pytest.mark.root, pytest.mark.slow]


@pytest.fixture(scope="module")
def installed_command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=REPOSITORY, check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-index", "--no-deps", *folder.glob("*.whl")], check=True)
    # The dependencies are borrowed. A .pth file is not read from a borrowed folder, so the checkout stays unseen.
    (next(folder.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return [folder / "env/bin/clusterctl"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, installed_command):
    with Lab(tmp_path_factory.mktemp("machines"), "machine", 2) as lab:
        lab.first_user = lab.admit(User(tmp_path_factory.mktemp("first"), installed_command))
        assert lab.ssh("node1", "command -v mpirun pdsh", check=False) == ""
        quickly = (QUICK_PYTHON / "sitecustomize.py").read_text()
        for node in ("node1", "node2"):
            lab.ssh(node, "sudo tee /etc/python3*/sitecustomize.py", stdin=quickly)
        lab.without_root = lab.first_user("bootstrap", "--tags", "packages", "-e", "clusterctl_use_root=false").stderr
        lab.first_user("bootstrap", "inventory.yaml")
        yield lab


@pytest.fixture
def user(tmp_path, installed_command):
    return User(tmp_path, installed_command)


def losses(output):
    return {int(step): float(loss) for step, loss in re.findall(r"step (\d+)/\d+  loss (\S+)  tokens/s \d+", output)}


def test_a_node_is_a_machine_of_its_own(lab):
    assert lab.ssh("node2", "hostname; systemctl is-system-running; getent hosts node2 | head -1").split() == [
        *("node2", "running", "127.0.1.1", "node2")
    ]
    assert "default" not in lab.ssh("node2", "ip route")


def test_without_root_the_missing_parts_are_named(lab):
    assert "There is no root here, so these are still missing: pdsh, python3-venv, openmpi-bin" in lab.without_root


def test_a_second_bootstrap_changes_nothing(ctl):
    assert [(counts["changed"], counts["failed"]) for counts in ctl.json("bootstrap")["nodes"].values()] == [(0, 0)] * 2


@pytest.mark.parametrize("node", ["node1", "node2"])
def test_pdsh_and_mpirun_work_by_hand(lab, node):
    pdsh = lab.ssh(node, "pdsh -S -w ^clusterctl/hostfiles/pdsh hostname")
    assert sorted(pdsh.splitlines()) == ["node1: node1", "node2: node2"]
    assert sorted(lab.ssh(node, "mpirun --hostfile clusterctl/hostfiles/openmpi hostname").split()) == [
        "node1",
        "node2",
    ]


def test_the_deepspeed_command_works_by_hand(lab):
    command = "PATH=~/clusterctl/envs/default/bin:$PATH deepspeed -H clusterctl/hostfiles/deepspeed --no_python"
    printed = lab.ssh("node1", f"{command} --no_local_rank printenv RANK")
    assert {"node1: 0", "node2: 1"} <= set(printed.splitlines())


@pytest.mark.parametrize("launcher", ["direct", "torchrun", "deepspeed"])
def test_a_four_rank_all_reduce(ctl, launcher):
    ctl("init")
    job = ctl.cwd / "jobs/hello/job.yaml"
    job.write_text(job.read_text().replace("launcher: torchrun", f"procs_per_node: 2\nlauncher: {launcher}"))
    lines = ctl("launch", "hello", "--follow").stdout.splitlines()
    for rank, node in enumerate(["node1", "node1", "node2", "node2"]):
        assert f"[{node} rank {rank}] Hello from rank {rank} of 4, on {node} (cpu)" in lines
        assert f"[{node} rank {rank}] The sum of 1 to 4 is 10" in lines


def test_pretrain_gpt_learns_and_resumes_without_shared_storage(user, lab):
    ctl = lab.admit(user, nodes={"node2": {"slots": 2}})
    settings = ("-e", "steps=60", "-e", "save_every=30", "-e", "checkpoint_dir=~/saved")
    ctl("launch", "pretrain-gpt", *settings)
    unbroken = losses(ctl("logs", "--follow").stdout)
    assert unbroken[1] > 5 and unbroken[60] < 3
    # As if the run had died while saving its last step, which only node1 finished.
    lab.ssh("node2", "rm saved/step60/whole")
    resumed = ctl("launch", "pretrain-gpt", *settings, "--follow").stdout
    assert "resumed from step 30" in resumed
    assert losses(resumed)[60] == unbroken[60]


@pytest.mark.parametrize("launcher", ["direct", "torchrun", "deepspeed"])
def test_an_all_reduce_over_ipv6(user, lab, launcher):
    for number in (1, 2):
        lab.ssh(f"node{number}", f"sudo ip address replace 2001:db8::{number}/64 dev eth0 nodad")
    ctl = lab.admit(user, nodes={f"node{number}": {"cluster_address": f"2001:db8::{number}"} for number in (1, 2)})
    job = ctl.job("hello.py", launcher=launcher, sync=str(REPOSITORY / "jobs/hello"))
    assert ctl("launch", job, "--follow").stdout.count("The sum of 1 to 2 is 3") == 2


def test_the_readmes_examples_for_your_own_code_run_as_written(ctl, lab):
    readme = (REPOSITORY / "README.md").read_text().partition("To run your own code")[2]
    ctl.write("train.yaml", re.search(r"(?s)```yaml\n(.*?)```", readme)[1])
    ctl.write("train.py", (PROGRAMS / "report.py").read_text())
    ctl.write("data/corpus.txt", "words")
    ctl.write("site.yml", [{"hosts": "all", "tasks": [{"copy": {"content": "x", "dest": "~/note"}}]}])
    examples = [shlex.split(line, comments=True) for line in re.findall(r"(?m)^clusterctl (.*)", readme)]
    assert {"push", "play", "doctor", "launch", "top", "report"} <= {words[0] for words in examples}
    for words in examples:
        # These nodes have no GPUs.
        ctl(*words, env={"HF_TOKEN": "hf_example"}, status=1 if "nvidia-smi" in words else 0)
    ctl("wait")
    assert lab.ssh("node2", "cat data/corpus.txt") == "words"


def test_become_switches_user(ctl):
    tasks = [
        {
            "command": "id -un",
            "become": True,
            "become_user": "{{ item }}",
            "loop": ["root", "nobody"],
            "register": "id",
        },
        {"assert": {"that": "id.results | map(attribute='stdout') | list == ['root', 'nobody']"}},
    ]
    assert ctl.json("play", ctl.write("play.yml", [{"hosts": "all", "tasks": tasks}]))["nodes"]["node1"]["ok"] == 3


def test_the_proxy_serves_only_the_mirrors(lab):
    opener = "urllib.request.build_opener(urllib.request.ProxyHandler({'http': 'http://10.77.0.254:3142'}))"
    script = f"import urllib.request\ntry: {opener}.open('http://127.0.0.1:9/')\nexcept OSError as e: print(e)"
    assert "403" in lab.ssh("node1", ["python3", "-c", script])


def test_a_node_that_reboots_itself_comes_back_and_its_run_says_why(ctl, lab):
    run = ctl.launch("linger.py", failure_timeout="5s")
    boot_id = lab.ssh("node2", "cat /proc/sys/kernel/random/boot_id")
    lab.ssh("node2", "sudo systemctl reboot", check=False)
    status = ctl.json("wait", run, status=1)
    assert (status["state"], status["cause"]["node"]) == ("failed", "node2")
    eventually(lambda: lab.ssh("node2", "cat /proc/sys/kernel/random/boot_id", check=False) not in ("", boot_id))
    ctl("stop", run)
    assert processes_of(run) == []


def test_the_unchanged_job_trains_through_the_slurm_that_bootstrap_installs(user, lab):
    lab("restore")
    ctl = lab.admit(user, work_root="/shared/work")
    ctl("bootstrap", "--tags", "slurm", "-e", "clusterctl_slurm=true", "--force")
    followed = ctl("launch", "-i", "slurm.yaml", "pretrain-gpt", "-e", "steps=30", "--follow")
    assert "2 ranks on node[1-2]" in followed.stderr
    assert losses(followed.stdout)[30] < losses(followed.stdout)[1] - 1
