import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.inventory.ansible.ini_format import as_word, parse_ini
from clusterctl.inventory.loader import load_inventory
from clusterctl.inventory.ssh_arguments import route_arguments
from clusterctl.inventory.writer import FORMATS
from harness import FIXTURES, REPOSITORY

SOURCES = [*sorted((REPOSITORY / "inventories").iterdir()), FIXTURES / "format-1/inventory.yaml"]


def reach(node):
    return node.login.address, node.login.port, node.login.user, type(node.login.port), type(node.login.user)


KEPT = {
    "deepspeed": lambda node: (node.name, node.slots or 1),
    "openmpi": lambda node: (node.name, node.slots),
    "plain": reach,
    "ssh": lambda node: (node.name, reach(node), node.login.key, route_arguments(node.login)),
    "ansible": lambda node: (KEPT["ssh"](node), node.slots, node.groups, node.cluster_address),
    "yaml": lambda node: (node, reach(node)),
}


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
@pytest.mark.parametrize("name", FORMATS)
def test_what_is_written_is_read_back(tmp_path, source, name):
    inventory = load_inventory(source)
    (tmp_path / "written").write_text(FORMATS[name].write(inventory, inventory.nodes))
    again = load_inventory(tmp_path / "written")
    assert list(map(KEPT[name], again.nodes)) == list(map(KEPT[name], inventory.nodes))


@given(st.text("a1 '\"\\#=[],.;T", max_size=8))
def test_any_text_survives_a_host_line(tmp_path_factory, text):
    [node] = parse_ini(f"a value={as_word(text)}", tmp_path_factory.getbasetemp() / "hosts").nodes
    assert node.variables["value"] == text


def test_openssh_reads_the_ssh_form(user):
    nodes = [
        {"name": "a", "address": "me@[2001:db8::1]:23", "ssh": {"jump": "b:24,c", "options": "-C -oSetEnv=A=b"}},
        {"name": "d", "ssh": {"key": "/my keys/50%", "jump": "me@b:24", "connect_timeout": "1m"}},
    ]
    user.write("inventory.yaml", {"nodes": nodes})
    config = user.write("config", user("inventory", "--format", "ssh").stdout)

    def understood(node):
        return subprocess.check_output(["ssh", "-GT", "-F", config, node], text=True).splitlines()

    expected = {"hostname 2001:db8::1", "port 23", "user me", "proxyjump b:24,c", "compression yes", "setenv A=b"}
    assert expected <= set(understood("a"))
    d = dict(line.split(" ", 1) for line in understood("d"))
    assert d["connecttimeout"] == "60"
    assert shlex.split(d["proxycommand"])[:3] == ["ssh", "-i", "/my keys/50%%"]


def test_no_password_is_printed(user):
    hosts = user.write("hosts", "a ansible_password={{secret}} ansible_become_pass=hunter2\n[all:vars]\nsecret=hunter2")
    inventory = load_inventory(hosts)
    assert inventory.nodes[0].login.password == "hunter2"
    for each in FORMATS.values():
        assert "hunter2" not in each.write(inventory, inventory.nodes)
        assert each.left_out(inventory, inventory.nodes) == ["passwords", "variables"]
    assert "hunter2" not in str(user.json("inventory", "-i", hosts))


def test_a_large_regular_cluster_is_shown_folded(user):
    nodes = [{"name": "gpu[01-32]", "address": "198.51.100.[101-132]"}, "b[3-4]", "b[1-2]"]
    user.write("inventory.yaml", {"nodes": nodes, "head": "gpu01"})
    assert [line.split()[:2] for line in user("inventory").stdout.splitlines()[1:]] == [
        *(["gpu01", "(head)"], ["gpu[02-32]", "198.51.100.[102-132]"], ["b[3-4]"] * 2, ["b[1-2]"] * 2)
    ]


def test_what_the_ssh_configuration_says_is_left_to_it(user):
    (user.home / ".ssh").mkdir()
    (user.home / ".ssh/config").write_text("Host a\n  HostName 198.51.100.1\n  Port 23\n  User me\n")
    assert user.json("inventory", "-i", "a,")["nodes"][0]["address"] == "198.51.100.1"
    assert user("inventory", "-i", "a,", "--format", "plain").stdout == "a\n"
