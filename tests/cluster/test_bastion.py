"""Many nodes behind one sshd with stock limits, which drops connections once 10 have yet to log in."""

import sys

import pytest

from harness import Lab, User

pytestmark = [pytest.mark.root, pytest.mark.slow]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("bastion"), "light", 33) as lab:
        yield lab


@pytest.mark.parametrize("way", ["ProxyJump bastion", "ProxyCommand ssh -F ~/.ssh/config -W %h:%p bastion"])
def test_32_nodes_behind_one_bastion(tmp_path, lab, way):
    me = User(tmp_path, [*lab.inside(), sys.executable, "-m", "clusterctl"])
    (me.home / ".ssh").mkdir()
    common = f"User lab\nIdentityFile {lab.folder}/id_ed25519\nUserKnownHostsFile {lab.folder}/known_hosts\n"
    common += "KexAlgorithms curve25519-sha256\n"
    (me.home / ".ssh/config").write_text(
        f"{common}Host bastion\n HostName 10.77.0.33\nHost 10.77.0.* !10.77.0.33\n {way}"
    )
    me.write("inventory.yaml", "10.77.0.[1-32]")
    output = me("exec", "--fold", "echo ${SSH_CLIENT%% *}").stdout
    assert output == "--- 10.77.0.[1-32] (32 nodes)\n10.77.0.33\n"
    if "Jump" in way:
        with me.start("exec", "echo in; sleep 60") as holding:
            assert all(holding.stdout.readline().endswith(": in\n") for _ in range(32))
            sessions = lab.ssh("node33", "ss -Htn state established sport = :22")
            holding.terminate()
        assert len(sessions.splitlines()) == 2  # Ours, and the one that asks.
