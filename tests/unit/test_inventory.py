from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.errors import BadInput
from clusterctl.inventory.address_list import parse_address_list
from clusterctl.inventory.loading import load_inventory
from clusterctl.inventory.native import parse_native
from clusterctl.inventory.peers import peer_address
from harness import FIXTURES, REPOSITORY

STORED = FIXTURES / "format-1/inventory.yaml"
EXAMPLES = sorted((REPOSITORY / "inventories").iterdir())


def load(tmp_path, content):
    (tmp_path / "inventory").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_inventory(tmp_path / "inventory")


def test_format_1():
    inventory = load_inventory(STORED)
    assert [node.name for node in inventory.nodes] == ["198.51.100.11", "198.51.100.12", "gpu5"]
    first, _, last = inventory.nodes
    assert (first.login.user, first.login.port, first.slots) == ("ubuntu", 2200, None)
    assert (first.login.key, first.login.known_hosts) == (STORED.parent / "keys/cluster", STORED.parent / "hosts")
    assert (last.login.port, last.cluster_address, last.slots, last.groups) == (2223, "203.0.113.15", 8, ("h100",))
    assert (last.login.jump.user, last.login.jump.address, last.login.jump.port) == (
        "admin",
        "bastion.example.org",
        2222,
    )
    assert (inventory.name, inventory.head, inventory.work_root) == ("research", "gpu5", "/data/clusterctl")
    assert (inventory.playbook_vars["version"], str(inventory.job_vars["version"])) == (12.1, "12.10")


def test_a_plain_list(tmp_path):
    nodes = load(tmp_path, "b.example.org # first: really\n\nme@a[1-2]:2222, 2001:db8::1\n[2001:db8::2]:23").nodes
    assert [(node.name, node.login.port) for node in nodes] == [
        *(("b.example.org", 22), ("a1", 2222), ("a2", 2222), ("2001:db8::1", 22), ("2001:db8::2", 23))
    ]
    assert nodes[1].login.user == "me"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: ("# 训练节点\n" + text).encode("gbk"),
        lambda text: ("\n \t\n" + text.replace("\n", " \t\n").rstrip()).encode(),
        lambda text: text.replace(": ", ":\t").replace("   #", "\t#").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, example, save):
    assert load(tmp_path, save(example.read_text())).nodes == load_inventory(example).nodes


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("nodes:\n  - name: a\n    slot: 8\n", ":3: unknown key 'slot' in a node\n  Did you mean 'slots'?"),
        ("ssh:\n  usr: me\nnodes: [a]\n", ":2: unknown key 'usr' in 'ssh'\n  Did you mean 'user'?"),
        ("node: [a]\n", ":1: unknown key 'node' in the inventory\n  Did you mean 'nodes'?"),
        ("nodes: [a]\nnodes: [b]\n", ":2: 'nodes' is given twice"),
        ("nodes:\n  - a\n  - a\n", ":3: the node 'a' is listed twice"),
        ("nodes: [a]\nhead: b\n", ":2: the head 'b' is not one of the nodes"),
        ("nodes:\n  - {name: a, slots: eight}\n", ":2: 'slots' must be a whole number"),
        ("nodes:\n\t- a\n", "Indent with spaces"),
        ("nodes: [gpu[1-4]]\n", "put quotes around a range"),
        ("name:\u00a0a\nnodes: [a]\n", "Line 1 has a non-breaking"),
        ("```yaml\nnodes: [a]\n```\n", "Remove the ``` lines"),
        ("nodes: []\n", "lists no nodes"),
        ("format: 2\nnodes: [a]\n", "Upgrade clusterctl"),
        ("a\n-oProxyCommand\n", ":2: '-oProxyCommand' is not a host name"),
        ("198.51.100.256\n", ":1: '198.51.100.256' is not a host name"),
        ("198.51.100.11-14\n", "Write a range with brackets"),
        ("a:70000\n", "is not a port"),
        ("a slots=8\n", "use the YAML format"),
        ("a[1-60000]\nb[1-60000]\n", "more than 100,000 nodes"),
        (b"caf\xe9\n", "not UTF-8"),
        (b"\x7fELF\0\0\0", "is not a text file"),
        ("nodes: &a [*a]\n", "unfolds to more than"),
        ("nodes: " + "[" * 2000, "nested"),
    ],
)
def test_a_bad_inventory_gets_its_place_and_a_reason(tmp_path, content, expected):
    with pytest.raises(BadInput) as refusal:
        load(tmp_path, content)
    assert str(refusal.value).startswith(str(tmp_path / "inventory"))
    assert expected in str(refusal.value)


@given(st.data(), st.sampled_from([(parse_native, STORED), (parse_address_list, EXAMPLES[0])]))
def test_a_damaged_inventory_is_read_or_refused_with_a_place(data, case):
    parse, path = case
    text = path.read_text()
    start = data.draw(st.integers(0, len(text)))
    damage = data.draw(st.text("[]{}:,-@&*!#~'\"\n\t 0a", max_size=4))
    try:
        assert parse(text[:start] + damage + text[start + data.draw(st.integers(0, 20)) :], Path("file")).nodes
    except BadInput as error:
        assert error.place


def test_select(tmp_path):
    inventory = load(tmp_path, "nodes:\n- {name: 'gpu[01-04]', groups: fast}\n- login\n")

    def names(pattern):
        return " ".join(node.name for node in inventory.select(pattern))

    assert names("login,gpu[02-03]") == "gpu02 gpu03 login"
    assert names("fast,!gpu02") == names("!login,!gpu02") == "gpu01 gpu03 gpu04"
    for pattern in ("gpu05", "fast,!fast", ""):
        with pytest.raises(BadInput):
            names(pattern)


@pytest.mark.parametrize(
    ("dialled", "port", "arrival", "expected"),
    [
        ("gpu.example.org", 22, "203.0.113.5", "203.0.113.5"),
        ("127.0.0.1", 2201, "127.0.0.1", "203.0.113.9"),
        ("localhost", 22, "127.0.0.1", "127.0.0.1"),
    ],
)
def test_peers_dial_the_address_that_ssh_arrived_at_unless_it_was_tunnelled(tmp_path, dialled, port, arrival, expected):
    [node] = load(tmp_path, f"{dialled}:{port}").nodes
    seen = {"arrival": arrival, "port": 22, "outward": "203.0.113.9"}
    assert peer_address(node, seen) == expected
    assert peer_address(replace(node, cluster_address="chosen"), seen) == "chosen"


def test_init_writes_an_inventory_and_a_job_and_replaces_nothing(user):
    assert "'bad/host' is not a host name" in user("init", "bad/host", status=2).stderr
    user("init", "me@198.51.100.[1-2]", "[2001:db8::1]:23")
    assert [(node["name"], node["port"]) for node in user.json("inventory")["nodes"]] == [
        *(("198.51.100.1", 22), ("198.51.100.2", 22), ("2001:db8::1", 23))
    ]
    job = user.write("jobs/hello/job.yaml", "mine")
    assert "exists already" in user("init", "198.51.100.3", status=2).stderr
    user("init")
    assert (job.read_text(), len(user.json("inventory")["nodes"])) == ("mine", 3)
