"""Bootstrap changes the real sshd that it came in by, and never locks the user out."""

import json

import pytest

from harness import Lab, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow]

LOCK_OUT = {"AllowUsers": "nobody"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("sshd"), "machine", 2) as lab:
        yield lab


def asking(**settings):
    return "--tags", "sshd,keys", "-e", json.dumps({f"clusterctl_sshd_{key}": value for key, value in settings.items()})


def changes(ctl, *arguments):
    return sum(counts["changed"] for counts in ctl.json("bootstrap", *arguments)["nodes"].values())


def ports(ctl, node="node1"):
    listing = ctl.json("exec", "--limit", node, "--", "ss", "-Hltn")["nodes"][node]["stdout"]
    return {int(line.split()[3].rpartition(":")[2]) for line in listing.splitlines()}


def settings_of(lab, node):
    return lab.ssh(node, "cat /etc/ssh/sshd_config; ls /etc/systemd/system/*guard* /etc/systemd/system/ssh.*/*; true")


def test_bad_settings_never_reach_sshd(ctl, lab):
    before = settings_of(lab, "node1")
    for settings, complaint in (
        ({"port": 70000}, "a number from 1 to 65535"),
        ({"options": {"Banner": "none\nPermitRootLogin yes"}}, "values of one line"),
        ({"options": {"MaxStartup": 5}}, "Bad configuration option: MaxStartup"),
    ):
        assert ctl("bootstrap", *asking(**settings), status=1).stderr.count(complaint) == 1
    assert "+Port 2222" in ctl("bootstrap", "--check", "--diff", *asking(port=2222)).stderr
    assert settings_of(lab, "node1") == before


def test_a_lock_out_is_undone_with_a_service_and_with_a_socket(ctl, lab):
    lab.ssh("node2", "sudo sh -c 'systemctl disable --now ssh.service && systemctl enable --now ssh.socket'")
    before = [settings_of(lab, node) for node in ("node1", "node2")]
    # A caller, such as a monitor, comes just when the service has been stopped.
    caller = "[Service]\nExecStopPost=-/bin/bash -c ': </dev/tcp/127.0.0.1/22'\n"
    folder = "/run/systemd/system/ssh.service.d"
    lab.ssh("node2", f"sudo sh -c 'mkdir {folder}; cat >{folder}/caller.conf; systemctl daemon-reload'", stdin=caller)
    output = ctl("bootstrap", *asking(options=LOCK_OUT, port=2200), status=1).stderr
    assert "The change would have locked you out: node[1-2] failed" in output
    assert [settings_of(lab, node) for node in ("node1", "node2")] == before
    assert ports(ctl, "node1") == ports(ctl, "node2") == {22}


def test_the_node_undoes_a_lock_out_itself_when_the_controller_dies_and_the_power_fails(ctl, lab):
    before = [settings_of(lab, node) for node in ("node1", "node2")]
    with ctl.start("bootstrap", *asking(options={"ForceCommand": "sleep 3"}, undo_after=8)) as bootstrap:
        # The new login now hangs, so the controller is killed before it can keep the change or undo it.
        assert any("restart sshd: node[1-2] changed" in line for line in bootstrap.stderr)
        bootstrap.kill()
    lab("kill", "node1")
    assert "ForceCommand sleep" in (lab.folder / "nodes/node1/disk/etc/ssh/sshd_config").read_text()
    lab("restore")
    disks = [lab.folder / f"nodes/{node}/disk/var/lib/clusterctl/sshd" for node in ("node1", "node2")]
    eventually(lambda: not any((disk / name).exists() for disk in disks for name in ("old", "ended", "new")))
    assert [settings_of(lab, node) for node in ("node1", "node2")] == before


def test_the_old_port_closes_only_once_the_inventory_has_the_new_one(user, lab):
    ctl = lab.admit(user)
    wanted = asking(port=2222, options={"MaxStartups": 100, "X11Forwarding": False})
    assert "Put `ssh: {port: 2222}` in it" in ctl("bootstrap", *wanted).stderr
    assert ports(ctl, "node1") == ports(ctl, "node2") == {22, 2222}
    assert lab.ssh("node1", "ssh -o BatchMode=yes node2 printenv SSH_CONNECTION").split()[3] == "2222"
    assert "x11forwarding no" in lab.ssh("node1", "sudo sshd -T")

    lab.admit(user, nodes={node: {"ssh": {"port": 2222}} for node in ("node1", "node2")})
    ctl("bootstrap", *asking(port=2222))
    assert ports(ctl, "node1") == ports(ctl, "node2") == {2222}
    assert changes(ctl, *wanted) == 0
    socket = ctl.json("exec", "--limit", "node2", "--", "systemctl", "is-active", "ssh.socket")
    assert socket["nodes"]["node2"]["stdout"] == "active\n"


def test_without_systemd(user, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("light"), "light", 1) as lab:
        ctl = lab.admit(user)
        assert "would have locked you out" in ctl("bootstrap", *asking(options=LOCK_OUT), status=1).stderr
        ctl("bootstrap", *asking(port=2222))
        assert ports(ctl) == {22, 2222}
