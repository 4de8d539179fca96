import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clusterctl.lab import tools
from harness import FIXTURES, Lab, eventually, living, processes_of

KINDS = ["loopback", *(pytest.param(kind, marks=[pytest.mark.root, pytest.mark.slow]) for kind in ("light", "machine"))]


def host_state(own):
    """Mounts, routes and links, as far as this system shows them. Other tests mount in their own folders meanwhile."""
    files = [Path("/proc/self/mounts"), Path("/proc/net/route")]
    lines = (line for path in files if path.exists() for line in path.read_text().splitlines())
    return [line for line in lines if str(own) in line or str(own.parents[1]) not in line], socket.if_nameindex()


def cgroups_of(lab):
    """Other tests' labs come and go meanwhile."""
    return [path for depth in ("", "*/") for path in Path("/sys/fs/cgroup").glob(f"{depth}clusterctl-*{lab.id}*")]


def lab_daemon_of(lab):
    marked = [each for each in living() if (each.info["environ"] or {}).get("CLUSTERCTL_LAB_ID") == lab.id]
    return next(each for each in marked if each.info["cmdline"][1:3] == ["-m", "clusterctl.lab.daemon"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("crash", [False, True])
def test_down_leaves_nothing(tmp_path, user, kind, crash):
    before = host_state(tmp_path)
    with Lab(awkward_folder(tmp_path), kind, 2) as lab:
        assert host_state(tmp_path) == before
        assert bool(cgroups_of(lab)) == (kind == "machine")
        run = lab.admit(user).launch("linger.py", "daemon")
        daemon = lab_daemon_of(lab)
        everything = [daemon, *daemon.children(recursive=True), *processes_of(run)]
        assert len(everything) > 6
        (lab.folder / "notes.txt").write_text("the user's")
        if crash:
            daemon.kill()
    assert not set(everything) & set(living())
    assert (host_state(tmp_path), cgroups_of(lab)) == (before, [])
    assert os.listdir(lab.folder) == ["notes.txt"]


def test_loopback_nodes_have_no_release_of_debian(user):
    refused = user("lab", "up", "--kind", "loopback", "--debian", "11", "--dir", "lab", status=None)
    assert refused.returncode and "Leave out --debian" in refused.stderr and not os.listdir(user.cwd)


def awkward_folder(tmp_path):
    # Long enough that the lab daemon's socket cannot be named by its full path, and awkward for mount options.
    folder = tmp_path / ("a folder, with a long name " + "x" * 60)
    folder.mkdir()
    return folder


def test_a_stale_inventory_fails_and_dials_nothing(tmp_path_factory, user):
    with Lab(tmp_path_factory.mktemp("stale"), "loopback", 1) as lab:
        lab.admit(user)
        port = user.json("inventory")["nodes"][0]["port"]
    with socket.create_server(("127.0.0.1", port)) as successor:
        assert "the lab that this inventory was written for is not running" in user("runs", status=1).stderr
        assert "is not running" in user("bootstrap", status=1).stderr
        successor.setblocking(False)
        with pytest.raises(BlockingIOError):
            successor.accept()


@pytest.mark.parametrize("kind", KINDS)
def test_kill_cut_reboot_and_restore(tmp_path_factory, user, kind):
    def states():
        return [node["state"] for node in json.loads(lab("status", "--json").stdout)["nodes"]]

    with Lab(tmp_path_factory.mktemp("faults"), kind, 2) as lab:
        lab.admit(user, nodes={"node2": {"ssh": {"connect_timeout": 1}}})
        lab.ssh("node2", "echo kept > file")
        run = user.launch("sleep", 600, nodes="node2")
        lab("cut", "node2")
        assert states() == ["up", "cut off"]
        assert "warning: node2:" in user("runs").stderr
        lab("restore")
        lab.admit(user)
        assert user.json("status", run)["state"] == "running"
        lab("reboot", "node2")
        assert user.json("status", run)["state"] == "lost"
        lab("kill", "node2")
        assert states() == ["up", "off"]
        lab("restore", "node2")
        assert lab.ssh("node2", "cat file") == "kept\n"
        lab.ssh("node1", "echo kept > file")
        lab.ssh("node2", "rm .ssh/authorized_keys")
        lab("kill", "--wipe", "node2")
        assert states() == ["up", "off"]
        lab("restore")
        assert [lab.ssh(node, "ls") for node in ("node1", "node2")] == ["file\n", ""]


@pytest.mark.root
def test_a_split_leaves_two_live_halves_that_the_controller_reaches(tmp_path_factory, user):
    dial = """if True:
        import socket
        for number in range(1, 5):
            with socket.socket() as link:
                link.settimeout(0.5)
                print("" if link.connect_ex((f"10.77.0.{number}", 22)) else number, end="")
    """

    def reached():
        return [each["stdout"] for each in user.json("exec", "--", "python3", "-c", dial)["nodes"].values()]

    with Lab(tmp_path_factory.mktemp("split"), "light", 4) as lab:
        lab.admit(user)
        assert "split off" in lab("split", "node[2,4]").stderr
        assert reached() == ["13", "24", "13", "24"]
        lab("reboot", "node4")
        assert reached() == ["13", "24", "13", "24"]
        lab("restore")
        eventually(lambda: reached() == ["1234"] * 4)


def test_loopback_nodes_cannot_be_split(lab):
    assert "Use machine or light nodes" in lab("split", "node1", status=1).stderr
    assert {node["state"] for node in json.loads(lab("status", "--json").stdout)["nodes"]} == {"up"}


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_boot_starts_afresh_and_runs_the_logins_hooks(tmp_path_factory, kind):
    note_boot = "cat /proc/sys/kernel/random/boot_id >>$HOME/{}"
    hooks = ["cron", "unit"] if kind == "machine" else ["cron"]
    with Lab(tmp_path_factory.mktemp("boots"), kind, 1) as lab:
        lab.ssh("node1", "crontab -", stdin=f"@reboot {note_boot.format('cron')}\n")
        if "unit" in hooks:
            unit = f"[Service]\nExecStart=sh -c '{note_boot.format('unit')}'\n[Install]\nWantedBy=default.target\n"
            lab.ssh("node1", "mkdir -p .config/systemd/user; cat >.config/systemd/user/a.service", stdin=unit)
            lab.ssh("node1", "systemctl --user enable a && loginctl enable-linger")
        boots = []
        for faults in (["reboot"], ["kill", "restore"]):
            lab.ssh("node1", "sudo touch /tmp/old /run/old /dev/shm/old")
            began = time.monotonic()
            for fault in faults:
                lab(fault, "node1")
            uptime, boot = lab.ssh("node1", "cut -d' ' -f1 /proc/uptime /proc/sys/kernel/random/boot_id").split()
            assert float(uptime) < time.monotonic() - began + 2 and boot not in boots
            boots.append(boot)
            assert lab.ssh("node1", "ls /tmp/old /run/old /dev/shm/old", check=False) == ""
            eventually(lambda: lab.ssh("node1", ["cat", *hooks], check=False).split() == boots * len(hooks))


def test_a_loopback_node_runs_its_boot_scripts_and_a_kill_ends_them(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("scripts"), "loopback", 1) as lab:
        lab.ssh("node1", "mkdir .boot.d; cat >.boot.d/a", stdin='echo $$ >new; mv new "$HOME/pid"; exec sleep 600')
        lab("reboot", "node1")
        pid = int(eventually(lambda: lab.ssh("node1", "cat pid", check=False)))
        assert pid in {each.pid for each in living()}
        lab("kill", "node1")
        assert pid not in {each.pid for each in living()}


def test_wait_does_not_take_an_older_run_for_one_whose_nodes_are_dead_nor_outlive_the_lab(tmp_path_factory, user):
    with Lab(tmp_path_factory.mktemp("hidden"), "loopback", 2) as lab:
        older = lab.admit(user).launch("linger.py", nodes="node1")
        newest = user.launch("linger.py", nodes="node2")
        lab("kill", "node2")
        for command in (["wait"], ["wait", "job"], ["stop"], ["status", newest]):
            assert f"the state of {newest} is unknown" in user(*command, status=1).stderr
        assert user.json("status", older)["state"] == "running"
        follower = user.start("logs", older, "--follow")
        follower.stdout.readline()
    assert "error: node1: the lab that this inventory was written for is not running" in follower.communicate()[1]
    assert follower.returncode == 1


def test_up_replaces_only_its_own_unedited_inventory(user, tmp_path):
    def up_and_down():
        try:
            return user("lab", "up", "-n", 1, "--kind", "loopback").stdout.strip()
        finally:
            user("lab", "down")

    inventory = user.cwd / "inventory.yaml"
    assert up_and_down() == str(inventory)
    first = inventory.read_text()
    assert up_and_down() == str(inventory)
    assert inventory.read_text() != first
    inventory.write_text(edited := inventory.read_text() + "head: node1\n")
    assert up_and_down() != str(inventory)
    assert inventory.read_text() == edited
    assert "is not empty, and is not a lab" in user("lab", "up", "--dir", user.cwd, status=2).stderr
    assert "There is no lab" in user("lab", "down", "--dir", user.cwd).stderr
    assert inventory.exists()


def test_a_lab_stored_in_format_1_is_still_cleared_away(user):
    user.write("old/lab.json", (FIXTURES / "format-1/lab.json").read_text())
    user.write("old/nodes/node1/home/file", "")
    assert "The lab is down" in user("lab", "down", "--dir", "old").stderr
    assert os.listdir(user.cwd / "old") == []


@pytest.mark.root
def test_a_nodes_port_goes_to_no_other_program_before_sshd_binds_it():
    tools.require_program("ip", "iproute2", print)  # Inside, there is no network to fetch it over.
    script = """if True:
        import pathlib, socket
        from clusterctl.lab import loopback, tools
        tools.run_tool(["ip", "link", "set", "lo", "up"])
        pathlib.Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("40000 40009")
        (node,) = loopback.make_nodes(1)
        for _ in range(200):
            with socket.create_server(("127.0.0.1", 0)) as other:
                assert other.getsockname()[1] != node.port
        socket.create_server(("127.0.0.1", node.port)).close()
    """
    subprocess.run(["unshare", "--net", sys.executable, "-c", script], check=True)


def test_a_second_up_does_not_disturb_the_first(lab):
    assert "already up" in lab("up", status=1).stderr
    assert lab.ssh("node1", "pwd") == f"{lab.home('node1')}\n"
