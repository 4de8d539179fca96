"""Who can log in where with the key that bootstrap gives the nodes."""

import subprocess

import pytest
import yaml

from harness import Lab

NODES = ("node1", "node2", "node3")


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("keys"), "loopback", 3) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    before = {path: path.read_bytes() for path in shared_lab.folder.glob("nodes/*/home/.ssh/*")}
    yield shared_lab
    for path in shared_lab.folder.glob("nodes/*/home/.ssh/*"):
        path.write_bytes(before[path]) if path in before else path.unlink()


@pytest.fixture
def bootstrap(user, lab):
    """With an inventory that has no name. A node is NAME, or NAME=MACHINE."""

    def bootstrap(nodes, *arguments, status=0, **keys):
        inventory = yaml.safe_load(lab.inventory.read_text())
        machines = {node["name"]: node for node in inventory["nodes"]}
        del inventory["name"]
        chosen = [machines[each.split("=")[-1]] | {"name": each.split("=")[0]} for each in nodes.split()]
        user.write("inventory.yaml", inventory | {"nodes": chosen} | keys)
        return " ".join(user("bootstrap", "--tags", "keys", *arguments, status=status).stderr.split())

    return bootstrap


def opened_by(lab, node, name="default"):
    """The nodes that let in the key which this one holds."""

    def opens(target):
        settings = subprocess.check_output(["ssh", "-GF", lab.folder / "ssh_config", target], text=True)
        wanted = ("hostname", "port", "user", "userknownhostsfile")
        options = [f"-o{line}" for line in settings.splitlines() if line.split()[0] in wanted]
        key = lab.home(node) / f".ssh/clusterctl_{name}"
        argv = ["ssh", "-F/dev/null", *options, "-oBatchMode=yes", "-oIdentitiesOnly=yes", "-i", key, target, "true"]
        return subprocess.run(argv, capture_output=True).returncode == 0

    return [target for target in NODES if opens(target)]


def make_key(path, comment):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", comment, "-f", path], check=True)
    return path.with_name(f"{path.name}.pub").read_text()


def test_a_node_that_left_is_shut_out_even_of_a_node_that_was_down(bootstrap, lab):
    bootstrap("node1 node2 node3")
    assert opened_by(lab, "node3") == list(NODES)
    bootstrap("node1 node2", "--check")
    assert opened_by(lab, "node3") == list(NODES)
    lab("kill", "node2")
    output = bootstrap("node1 node2", status=1)
    lab("restore")
    assert opened_by(lab, "node3") == ["node2", "node3"]
    assert "was also for node3" in output and "may still accept the earlier key" in output
    bootstrap("node1 node2", "--limit", "node2")
    assert opened_by(lab, "node3") == ["node3"]
    assert opened_by(lab, "node1") == opened_by(lab, "node2") == ["node1", "node2"]
    assert "changed" not in bootstrap("node1 node2")


def test_a_node_that_the_others_never_heard_of_gets_no_key_to_them(bootstrap, lab):
    bootstrap("node1 node2")
    assert "bootstrap --tags peers" in bootstrap("node1 node2 node3", "--limit", "node3")
    assert opened_by(lab, "node3") == ["node3"]
    bootstrap("node1 node2 node3")
    assert opened_by(lab, "node3") == opened_by(lab, "node1") == list(NODES)


def test_clusters_without_names_that_share_a_node_share_no_key(bootstrap, lab):
    bootstrap("head=node2 worker=node1")
    output = bootstrap("head=node2 worker=node3")
    assert opened_by(lab, "node3") == ["node2", "node3"] and opened_by(lab, "node1") == ["node1"]
    assert "its own 'name'" in output
    bootstrap("head=node2 worker=node1", name="first")
    assert opened_by(lab, "node1", "first") == ["node1", "node2"] and opened_by(lab, "node3") == ["node2", "node3"]


def test_a_key_without_a_list_is_replaced_and_the_users_keys_stay(bootstrap, lab, tmp_path):
    """The first release kept no list, so nobody knows who has its key."""
    earlier, mine = (make_key(tmp_path / name, "clusterctl-default") for name in ("earlier", "mine"))
    for node in NODES:
        folder = lab.home(node) / ".ssh"
        (folder / "clusterctl_default").touch(0o600)
        (folder / "clusterctl_default").write_text((tmp_path / "earlier").read_text())
        (folder / "clusterctl_default.pub").write_text(earlier)
        with (folder / "authorized_keys").open("a") as file:
            file.write(mine + earlier)
    output = bootstrap("node1 node2")
    assert opened_by(lab, "node3") == ["node3"] and opened_by(lab, "node1") == ["node1", "node2"]
    assert mine in (lab.home("node1") / ".ssh/authorized_keys").read_text()
    assert "also has clusterctl-default" in output


def test_a_key_of_the_users_in_its_place_is_neither_replaced_nor_handed_out(bootstrap, lab):
    mine = make_key(lab.home("node1") / ".ssh/clusterctl_default", "me@laptop")
    assert "a key that bootstrap did not make" in bootstrap("node1 node2", status=1)
    assert (lab.home("node1") / ".ssh/clusterctl_default.pub").read_text() == mine
    assert opened_by(lab, "node1") == [] and opened_by(lab, "node2") == ["node2"]
