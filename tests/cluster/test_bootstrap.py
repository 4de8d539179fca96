"""Bootstrap without root, on loopback nodes."""

import subprocess
import zipfile

import pytest

from harness import Lab

NO_ENVIRONMENT = ("--skip-tags", "environment")


@pytest.fixture
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("bare"), "loopback", 2) as lab:
        yield lab


def changes(ctl, *arguments):
    return {name: counts["changed"] for name, counts in ctl.json("bootstrap", *arguments)["nodes"].items()}


def snapshot(lab):
    return {path: path.read_bytes() for path in lab.folder.glob("nodes/*/home/**/*") if path.is_file()}


def test_every_node_reaches_every_node_and_nothing_of_the_users_is_lost(ctl, lab):
    ssh = lab.home("node1") / ".ssh"
    theirs = {
        "config": "Host mine\n  Port 7",
        "known_hosts": "# mine",
        "authorized_keys": (ssh / "authorized_keys").read_text().strip(),
    }
    for name, text in theirs.items():
        (ssh / name).write_text(text)
    untouched = snapshot(lab)
    ctl("bootstrap", "--check")
    assert snapshot(lab) == untouched

    ctl("bootstrap", "inventory.yaml", *NO_ENVIRONMENT)
    for source in ("node1", "node2"):
        for target in ("node1", "node2"):
            assert (
                lab.ssh(source, f"ssh -o BatchMode=yes -o StrictHostKeyChecking=yes {target} pwd")
                == f"{lab.home(target)}\n"
            )
    for name, text in theirs.items():
        assert (ssh / name).read_text().startswith(text + "\n")
    assert (lab.folder / "id_ed25519").read_bytes() not in snapshot(lab).values()
    assert not (ctl.home / ".ssh").exists()
    done = snapshot(lab)
    assert changes(ctl, *NO_ENVIRONMENT) == {"node1": 0, "node2": 0}
    assert snapshot(lab) == done


def test_hostfiles_follow_slots_and_a_new_first_node_takes_the_existing_key(user, lab):
    ctl = lab.admit(user, nodes={"node1": {"slots": 0}, "node2": {"slots": 4}})
    ctl("bootstrap", "--limit", "node2", "--tags", "keys")
    key = (lab.home("node2") / ".ssh/clusterctl_lab").read_bytes()
    ctl("bootstrap", "--tags", "keys,hostfiles")
    assert [(lab.home(node) / ".ssh/clusterctl_lab").read_bytes() for node in ("node1", "node2")] == [key, key]
    assert {path.name: path.read_text() for path in (lab.home("node1") / "clusterctl/hostfiles").iterdir()} == {
        "deepspeed": "node2 slots=4\n",
        "openmpi": "node2 slots=4\n",
        "pdsh": "node1\nnode2\n",
    }


def test_a_host_that_an_authority_vouches_for_is_known_to_its_peers(ctl, lab, tmp_path):
    folder = lab.folder / "nodes/node2"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "authority"], check=True)
    first, second = (lab.folder / "known_hosts").read_text().splitlines()
    (folder / "host_key.pub").write_text(second.partition(" ")[2])
    subprocess.run(
        [
            "ssh-keygen",
            "-q",
            "-s",
            tmp_path / "authority",
            "-h",
            "-I",
            "id",
            "-n",
            "127.0.0.1",
            folder / "host_key.pub",
        ],
        check=True,
    )
    with (folder / "sshd_config").open("a") as config:
        config.write(f"HostCertificate {folder}/host_key-cert.pub\n")
    authority = (tmp_path / "authority.pub").read_text()
    (lab.folder / "known_hosts").write_text(f"{first}\n@cert-authority {second.split()[0]} {authority}")
    lab("reboot", "node2")
    assert "recorded" not in ctl("bootstrap", "--tags", "keys").stderr
    assert lab.ssh("node1", "ssh -o BatchMode=yes node2 pwd") == f"{lab.home('node2')}\n"


def test_a_dead_node_does_not_stop_the_others(ctl, lab):
    lab("kill", "node1")
    counts = ctl.json("bootstrap", *NO_ENVIRONMENT, status=1)["nodes"]
    assert (counts["node1"]["unreachable"], counts["node2"]["failed"]) == (1, 0)
    assert (lab.home("node2") / "clusterctl/hostfiles/pdsh").exists()


def test_the_last_bootstrapped_inventory_is_used_and_named(ctl):
    (ctl.cwd / "inventory.yaml").rename(ctl.cwd / "other.yaml")
    assert "there is no inventory" in ctl("runs", status=2).stderr
    assert (
        "Did you mean 'clusterctl_packages'"
        in ctl("bootstrap", "other.yaml", "-e", "clusterctl_package=", status=2).stderr
    )
    assert "Did you mean 'keys'" in ctl("bootstrap", "other.yaml", "--tags", "key", status=2).stderr
    ctl("bootstrap", "other.yaml", "--tags", "hostfiles")
    assert f"Using {ctl.cwd / 'other.yaml'}" in ctl("runs").stderr


@pytest.mark.slow
def test_nodes_install_for_themselves_and_once_where_they_share_a_home(ctl, lab, tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny is here')")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    (lab.home("node1") / "clusterctl").mkdir()
    (lab.home("node2") / "clusterctl").symlink_to(lab.home("node1") / "clusterctl")
    settings = [
        "clusterctl_wheels_from=nodes",
        "clusterctl_packages=tiny",
        f"clusterctl_pip_args=--no-index -f {tmp_path}",
    ]
    arguments = ["--tags", "environment", *(word for setting in settings for word in ("-e", setting))]
    ctl("bootstrap", *arguments, "-e", "clusterctl_packages=absent", status=1)
    assert "envs/default" not in ctl("launch", ctl.job("report.py"), "--dry-run").stdout
    assert "Install tiny: node1 changed\n" in ctl("bootstrap", *arguments).stderr
    assert changes(ctl, *arguments) == {"node1": 0, "node2": 0}
    assert ctl("launch", ctl.job("python", "-m", "tiny"), "--follow").stdout.count("tiny is here") == 2


def test_a_new_node_bootstrapped_alone_takes_the_clusters_key(ctl, lab):
    ctl("bootstrap", "--limit", "node2", "--tags", "peers")
    untouched = snapshot(lab)
    assert "clusterctl bootstrap --tags peers" in ctl("bootstrap", "--limit", "node1", "--tags", "peers").stderr
    assert snapshot(lab).items() >= {path: text for path, text in untouched.items() if "node2" in path.parts}.items()
    assert lab.ssh("node1", "ssh -o BatchMode=yes node2 pwd") == f"{lab.home('node2')}\n"
    assert lab.ssh("node2", "ssh -o BatchMode=yes node1 pwd") == f"{lab.home('node1')}\n"


def test_what_was_known_of_a_node_is_kept_while_it_is_down(user, lab):
    lab.admit(user, nodes={"node2": {"slots": 4}})("bootstrap", "--tags", "peers")
    known = snapshot(lab)
    lab("kill", "node2")
    # As behind NAT: the inventory has another address and port than the peers use, and nothing on the slots.
    ctl = lab.admit(user, nodes={"node2": {"address": "127.0.0.2:9"}})
    assert ctl("bootstrap", "--tags", "peers", status=1).stderr.count("port 9 was refused") == 1
    assert snapshot(lab) == known


def test_a_live_run_is_refused_unless_forced(ctl, lab):
    run = ctl.launch("linger.py", nodes=1)
    assert f"node1: the run {run} is live" in ctl("bootstrap", "--tags", "hostfiles", status=1).stderr
    assert not list(lab.folder.glob("nodes/*/home/clusterctl/hostfiles"))
    for way_round in (["--check"], ["--limit", "node2"], ["--force"]):
        ctl("bootstrap", "--tags", "hostfiles", *way_round)
    ctl("stop", run)
    assert changes(ctl, "--tags", "hostfiles") == {"node1": 0, "node2": 0}


def test_own_steps_run_in_order_and_a_script_runs_again_only_when_it_has_changed(user, lab):
    def noting(word):
        return {"lineinfile": {"path": "~/steps", "line": word, "create": True}}

    steps = {
        "clusterctl_before": [{"path": "own/it's.sh", "args": ["a b", "$x"]}, "own/tasks.yml", "own/first.yml"],
        "clusterctl_after": ["own/last.yml", {"path": "own/it's.sh", "root": True}],
    }
    lab.admit(user, vars=steps | {"clusterctl_use_root": False})
    script = user.write("site/own/it's.sh", '#!/bin/sh\necho "$CLUSTERCTL_NODE $1,$2" >> ~/steps\n')
    (user.cwd / "inventory.yaml").rename(user.cwd / "site/inventory.yaml")
    arguments = ("site/inventory.yaml", "--tags", "before,after")
    output = user("bootstrap", *arguments, status=2).stderr
    assert "site/inventory.yaml:" in output and "own/tasks.yml, and there is no such file" in output
    user.write("site/own/tasks.yml", [noting("tasks")])
    for name in ("first", "last"):
        user.write(f"site/own/{name}.yml", [{"hosts": "all", "gather_facts": False, "tasks": [noting(name)]}])

    assert "Not done without root: own/it's.sh" in user("bootstrap", *arguments).stderr
    assert (lab.home("node2") / "steps").read_text() == "first\nnode2 a b,$x\ntasks\nlast\n"
    assert changes(user, *arguments) == {"node1": 0, "node2": 0}
    script.write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    assert "it's.sh:1: has Windows line ends" in user("bootstrap", *arguments, status=2).stderr
    script.write_text("#!/bin/sh\ntest $CLUSTERCTL_NODE = node1\n")
    user("bootstrap", *arguments, status=1)
    again = user.json("bootstrap", *arguments, status=1)["nodes"]
    assert [(counts["changed"], counts["failed"]) for counts in again.values()] == [(0, 0), (0, 1)]
