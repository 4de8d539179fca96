"""What stops bootstrap before it changes a node."""

import json
import subprocess

import pytest
import yaml

from harness import Lab, User


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("clusterctl_nvidia_toolkit_url", "http://a.invalid /\ndeb [trusted=yes] http://b.invalid", "a line break"),
        ("clusterctl_ssh_container_mounts", ["/data:/data\n/etc:/host"], "a line break"),
        ("clusterctl_slurm_limits", {"all": {"nodes": "1\n"}}, "a line break"),
        ("clusterctl_slurm_settings", {"KillWait": "1\rProlog=/tmp/x"}, "a line break"),
        ("clusterctl_docker_url", "https://me:sesame@a.invalid", "a password"),
    ],
)
def test_a_value_that_a_file_cannot_hold(ctl, lab, name, value, complaint):
    output = ctl("bootstrap", "--tags", "hostfiles", "-e", json.dumps({name: value}), status=2).stderr
    assert f"{name} has {complaint}" in output and "sesame" not in output and "changed" not in output


def test_words_may_take_several_lines(ctl):
    ctl("bootstrap", "--check", "--tags", "hostfiles", "-e", json.dumps({"clusterctl_packages": "numpy\nsix\n"}))


def test_ssh_reads_the_keys_path_as_it_is(ctl, lab):
    (home := lab.home("node1") / '50%d "x"').mkdir()
    ctl("bootstrap", "--tags", "keys", "--limit", "node1", "-e", json.dumps({"login_home": str(home)}))
    argv = ["ssh", "-vF", home / ".ssh/config", "-oProxyCommand=false", "node2"]
    output = subprocess.run(argv, capture_output=True, text=True).stderr
    assert f"identity file {home}/.ssh/clusterctl_lab type 3" in output


def test_the_container_of_a_node_that_left_is_not_passed_over(ctl):
    register = "node1.mine ssh-ed25519 AAAA port=2223\n"
    ctl.write("lab-containers.yaml.known_hosts", register)
    ctl("bootstrap", "--tags", "ssh_container")
    ctl.write("lab-containers.yaml.known_hosts", register + register.replace("node1", "node11"))
    assert "lists node11.mine. To shut them out" in ctl("bootstrap", "--tags", "ssh_container", status=1).stderr


@pytest.mark.root
@pytest.mark.slow
def test_another_users_run_whose_processes_are_hidden(user, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("light"), "light", 1) as lab:
        run = lab.admit(user).launch("linger.py")
        script = "useradd -m -p '*' other; cp -r ~lab/.ssh ~other; chown -R other: ~other"
        lab.ssh("node1", ["sudo", "sh", "-ec", f"{script}; mount -o remount,hidepid=2 /proc"])
        settings = yaml.safe_load(lab.inventory.read_text())["ssh"] | {"user": "other"}
        other = lab.admit(User(tmp_path_factory.mktemp("other")), ssh=settings)
        assert f"node1: the run {run} is live" in other("bootstrap", "--tags", "hostfiles", status=1).stderr
        user("stop", run)
        other("bootstrap", "--tags", "hostfiles")
