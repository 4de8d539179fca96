"""Logins and host keys, against OpenSSH's sshd. The inventories here are ordinary ones, with no `lab` key."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
import yaml

from clusterctl.ssh.identities import generate_key_pair
from harness import User, daemon_of, eventually


@pytest.fixture
def plain(user, lab):
    """Writes an inventory with these `ssh` settings, and returns the nodes' addresses."""

    def write(**ssh):
        nodes = yaml.safe_load(lab.inventory.read_text())["nodes"]
        user.write("inventory.yaml", {"ssh": {"key": str(lab.folder / "id_ed25519")} | ssh, "nodes": nodes})
        return [node["address"] for node in nodes]

    return write


def test_a_new_host_key_is_recorded_and_a_changed_one_refused(user, plain):
    first, second = (f"[{address.replace(':', ']:')}" for address in plain())
    known_hosts = user.home / ".ssh/known_hosts"
    known_hosts.parent.mkdir()
    stranger = generate_key_pair()[1].decode().strip()
    earlier = f"a line that is damaged\n127.0.0.1 {stranger}"
    known_hosts.write_text(earlier)
    assert "recorded the host keys" in user("runs").stderr
    assert "recorded" not in user("runs").stderr
    recorded = known_hosts.read_text().removeprefix(earlier + "\n").splitlines()
    assert sorted(line.split()[0] for line in recorded) == sorted([first, second])

    changed = "".join(f"{line}\n" if line.startswith(first) else f"{second} {stranger}\n" for line in recorded)
    known_hosts.write_text(changed)
    output = user("launch", user.job("report.py"), status=1).stderr
    assert "node2: the host key has changed" in output
    assert known_hosts.read_text() == changed
    subprocess.run(["ssh-keygen", "-H", "-f", known_hosts], check=True, capture_output=True)
    assert "node2: the host key has changed" in user("runs").stderr


def test_a_recorded_key_of_another_type_does_not_make_the_host_new(user, plain, tmp_path):
    addresses = plain(known_hosts="hosts")
    subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", tmp_path / "other"], check=True)
    key = (tmp_path / "other.pub").read_text()
    user.write("hosts", "".join(f"[{address.replace(':', ']:')} {key}" for address in addresses))
    assert "the host key has changed" in user("runs", status=1).stderr


def test_login_by_agent_and_by_default_key_with_a_plain_list(user, lab, plain, tmp_path_factory):
    user.write("hosts.txt", plain()[0])
    assert "there is no SSH key" in user("runs", "-i", "hosts.txt", status=1).stderr
    env = {"SSH_AUTH_SOCK": str(tmp_path_factory.mktemp("a") / "s")}
    with subprocess.Popen(["ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(lambda: os.path.exists(env["SSH_AUTH_SOCK"]))
            subprocess.run(["ssh-add", "-q", lab.folder / "id_ed25519"], env=os.environ | env, check=True)
            assert "runs" in user.json("runs", "-i", "hosts.txt", env=env)
        finally:
            agent.terminate()
    shutil.copy(lab.folder / "id_ed25519", user.home / ".ssh")
    assert "runs" in user.json("runs", "-i", "hosts.txt")


def test_a_refused_login_names_the_nodes_and_the_next_step(user, plain):
    user.write("other_key", generate_key_pair()[0].decode())
    plain(key="other_key")
    output = user("launch", user.job("report.py"), status=1).stderr
    assert "node[1-2]: the login as" in output
    assert "ssh-copy-id" in output


def test_an_unreachable_node_stops_a_launch_and_not_a_reader(user, plain, lab):
    address = plain()[0]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nodes = [
            {"name": "good", "address": address},
            {"name": "dead", "address": f"127.0.0.1:{closed.getsockname()[1]}"},
        ]
        user.write("inventory.yaml", {"ssh": {"key": str(lab.folder / "id_ed25519")}, "nodes": nodes})
        assert "dead: the connection to port" in user("launch", user.job("report.py", name="never"), status=1).stderr
        listed = user("runs")
    assert "warning: dead:" in listed.stderr
    assert "never" not in listed.stdout


def test_a_node_that_accepts_and_says_nothing_times_out(user, lab):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        ssh = {"key": str(lab.folder / "id_ed25519"), "connect_timeout": "1s", "port": mute.getsockname()[1]}
        user.write("inventory.yaml", {"ssh": ssh, "nodes": ["127.0.0.1"]})
        assert "no answer on port" in user("runs", status=1).stderr


def test_a_jump_host(user, plain):
    plain(jump=plain()[0])
    assert user.json("wait", user.launch("report.py"))["state"] == "succeeded"


def test_the_same_machine_listed_twice_is_refused(user, plain, lab):
    nodes = [{"name": name, "address": plain()[0]} for name in ("one", "two")]
    user.write("inventory.yaml", {"ssh": {"key": str(lab.folder / "id_ed25519")}, "nodes": nodes})
    assert "one and the same machine" in user("launch", user.job("report.py"), status=2).stderr


def test_the_node_code_runs_on_python_3_8(lab, tmp_path, oldest_python):
    python = oldest_python
    preferring = f"import clusterctl.session.startup as s; s._PYTHONS = [{str(python)!r}]; import clusterctl.__main__"
    ctl = lab.admit(User(tmp_path, [sys.executable, "-c", preferring]))
    ctl("bootstrap", "-e", "clusterctl_packages=")
    run = ctl.launch("linger.py", "daemon", launcher="direct")
    assert daemon_of(lab, "node1", run, "supervisor").exe() == os.path.realpath(python)
    ctl.await_lines(run, "ready", 2)
    assert ctl.json("stop", run, "--grace", "0")["state"] == "stopped"
    assert len(ctl.lines(run, "--tail", "1")) == 1
    ctl("clean", run, "--yes")
