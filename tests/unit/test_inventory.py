import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput
from clusterctl.inventory.detection import parser_for
from clusterctl.inventory.loader import find_inventory, load_inventory, remember
from clusterctl.inventory.login import DefaultPort, DefaultUser, Login
from clusterctl.inventory.peers import peer_address
from clusterctl.inventory.writer import FORMATS
from clusterctl.node.network import source_address_toward, whereabouts
from clusterctl.runs.ssh.reachability import pairs_to_try
from clusterctl.templating.ansible import playbook_scope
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
        lambda text: text.replace("-o ", "-o\u00a0").replace(" slots=", "\u00a0slots=").encode(),
        lambda text: text.replace("\n", "\n\ufeff").encode(),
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
        ("ssh:\n  user:\u00a0ada\nnodes: [a]\n", "has a non-breaking"),
        ('nodes: ["\\U00110000"]', "names no character"),
        ("```yaml\nnodes: [a]\n```\n", "Remove the ``` lines"),
        ("nodes: []\n", "lists no nodes"),
        ("format: 2\nnodes: [a]\n", "Upgrade clusterctl"),
        ("a\n-oProxyCommand\n", ":2: '-oProxyCommand' is not a host name"),
        ("198.51.100.256\n", ":1: '198.51.100.256' is not a host name"),
        ("198.51.100.11-14\n", "Write a range with brackets"),
        ("a:70000\n", "is not a port"),
        ("me:hunter2@a\n", ":1: an address has a password in it"),
        ("[g]\na ansible_host=me:hunter2@a\n", ":2: an address has a password in it"),
        ("[g]\na ansible_user=me:hunter2\n", ":2: a user name has a password in it"),
        ("nodes:\n- {name: 'me:hunter2@a', address: a}\n", ":2: a name has a password in it"),
        ("198.51.100.1 gpu1\n", ":1: the row with 198.51.100.1 could be several nodes"),
        ("# nothing\n", ":1: lists no nodes"),
        ("a\nb\na\n", ":3: the node 'a' is listed twice, first on line 1"),
        ("ssh: {password: hunter2}\nnodes: [a]\n", ":1: this format takes no passwords"),
        ("ssh: {options: ProxyJump=b}\nnodes: [a]\n", ":1: the ssh options have a word that belongs to no flag"),
        ("a slots=8\na slots=8\n", ":2: the node 'a' is listed twice"),
        ("a slot=8\n", ":1: unknown key 'slot' in a hostfile\n  Did you mean 'slots'?"),
        ("a slots=8 max_slots=4\n", ":1: max_slots=4 is less than slots=8"),
        ("a slots=8\n-b slots=8\n", ":2: '-b' is not a host name or an IP address\n  None begins with '-'"),
        ("[g]\n", ":1: lists no nodes"),
        ("[g]\n-oProxyCommand=x\n", ":2: '-oProxyCommand=x' cannot be a name"),
        ("[g]\na\n[g:vars]\nansible_host=-b\n", ":4: '-b' is not a host name"),
        ("[g]\n198.51.100.256\n", ":2: '198.51.100.256' is not a host name"),
        ("[g]\na[0:99999999]\n", ":2: 'a[0:99999999]' goes past the limit"),
        ("[g]\na[1:60000]\nb[1:60000]\n", ":3: lists more than 100,000 nodes"),
        ("a\n[g:children]\nh\n[h:children]\ng\n", ":5: the groups' children go round in a circle"),
        ("a\n[g:children]\nall\n", ":3: the groups' children go round in a circle"),
        ("[gpu]\na\n[gpus:vars]\nx=1\n", ":3: there is no group 'gpus'"),
        ("[g]\na\n[g:var]\n", ":3: a section cannot be of the kind 'var'"),
        ("[g]\na\n[my group]\nb\n", ":3: is not a valid section heading"),
        ("[g]\na ansible_port=ssh\n", ":2: 'ansible_port' must be a whole number"),
        ("[g]\na ansible_connection=winrm\n", ":2: the connection type 'winrm' is not supported"),
        ("[g]\na ansible_password=my hunter2\n", ":2: word 3 of the line is not NAME=VALUE"),
        ("[g]\na ansible_password='hunter2\n", ":2: a quote is never closed"),
        (b"[g]\na ansible_password=hunter2\xe9\n", ":2: has bytes that are not UTF-8"),
        ("[g]\na\n[g:vars]\nansible_user=me # why\n", "Give the comment its own line"),
        ("g:\n  hosts:\n    a:\n      ansible_password: !hunter2\n", ":4: is not valid YAML"),
        ("g:\n  hosts:\n    - a\n", ":2: 'hosts' must be a mapping"),
        ("g:\n  hosts:\n    a\n    b\n", "a name has a space in it"),
        ("all:\n  host:\n    a:\n", ":2: unknown key 'host' in the group 'all'"),
        ("g:\n  hosts: a\n  children:\n    g:\n", ":4: the groups' children go round in a circle: g -> g"),
        ("plugin: amazon.aws.aws_ec2\n", ":1: is for a dynamic inventory"),
        ("#!/bin/sh\necho {}\n", ":1: is a program"),
        ("Host a\n  Port 1\nHost *\n  User me\n", ":3: an SSH configuration with shared settings"),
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
    assert "hunter2" not in str(refusal.value)


@given(st.data(), st.sampled_from([STORED, *EXAMPLES]))
def test_a_damaged_inventory_is_read_or_refused_with_a_place(data, path):
    text = path.read_text()
    start = data.draw(st.integers(0, len(text)))
    damage = data.draw(st.text("[]{}:,=-@&*!#~'\"\n\t 0a", max_size=4))
    damaged = text[:start] + damage + text[start + data.draw(st.integers(0, 20)) :]
    try:
        assert parser_for(damaged, Path("file"))(damaged, Path("file")).nodes
    except BadInput as error:
        assert error.place


def test_a_list_in_place_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("CLUSTERCTL_INVENTORY", raising=False)
    monkeypatch.chdir(tmp_path)
    for text, names in {"a,": "a", "b[1-2]": "b1 b2", "me@a:2201,a:2202,c": "a-2201 a-2202 c"}.items():
        remember(load_inventory(Path(text)))
        assert [node.name for node in load_inventory(find_inventory(None)[0]).nodes] == names.split()
    for text, expected in {"a,a": "listed twice", ",": "no nodes", "a": "add a comma", "x/a,b": "No such"}.items():
        with pytest.raises(BadInput, match=expected):
            load_inventory(Path(text))


def test_a_hostfile_counts_as_openmpi_does(tmp_path):
    nodes = load(tmp_path, "a slots=2\nb\na\nb\nc max_slots=4\nme@d slots = 1 max-slots=4 port=23\ne\n").nodes
    assert {node.name: node.slots for node in nodes} == {"a": 3, "b": 2, "c": 4, "d": 1, "e": None}
    assert (nodes[3].login.user, nodes[3].login.port) == ("me", 23)


def test_options_and_local_nodes(tmp_path):
    text = """
    ssh: {options: -4 -o 'ProxyCommand=nc %h %p', jump: bastion}
    nodes: [a, {name: b, local: true}, {name: c, ssh: {options: [-4, -o ProxyCommand=nc %h %p]}}]
    """
    a, b, c = (node.login for node in load(tmp_path, text).nodes)
    assert a.ssh_arguments == c.ssh_arguments == ("-4", "-o", "ProxyCommand=nc %h %p")
    assert (a.is_local, b.is_local, a.jump.ssh_arguments) == (False, True, ())
    assert {(type(login.user), type(login.port)) for login in (a, a.jump)} == {(DefaultUser, DefaultPort)}


def test_ansible_variables_make_the_login(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_USER", "ubuntu")
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/nodes.yml").write_text("""
    ansible_user: "{{ lookup('env', 'CLUSTER_USER') }}"
    ansible_host: "{{ inventory_hostname }}.{{ domain }}"
    ansible_ssh_common_args: -J {{ hostvars[groups.gate[0]].ansible_host }}
    ansible_ssh_extra_args: -o "SetEnv A=b"
    """)
    text = """
    here ansible_connection=local
    [gate]
    me@gate ansible_host=198.51.100.1 ansible_port=22
    [nodes]
    a:23 ansible_ssh_pass=123456 ansible_become_pass="two words" ansible_private_key_file=~/key slots=8
    [all:vars]
    domain=example.org
    cuda=12.10
    """
    inventory = load(tmp_path, text)
    here, gate, a = (node.login for node in inventory.nodes)
    assert (here.is_local, type(here.user), type(here.port)) == (True, DefaultUser, DefaultPort)
    assert (gate.address, gate.user, type(gate.port)) == ("198.51.100.1", "me", int)
    arguments = ("-J", "198.51.100.1", "-o", "SetEnv A=b")
    secrets = {"password": "123456", "become_password": "two words"}
    assert a == Login("a.example.org", 23, "ubuntu", Path.home() / "key", ssh_arguments=arguments, **secrets)
    assert (inventory.nodes[2].slots, str(inventory.job_vars["cuda"])) == (8, "12.10")
    assert "123456" not in repr(inventory)


def test_what_needs_a_playbook_or_a_vault_password_stops_nothing(tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_bytes((FIXTURES / "vault/vars.yml").read_bytes())
    variables = (FIXTURES / "vault/values.yml").read_text() + "ansible_password: '{{ sealed }}'\n"
    variables += "ansible_user: '{{ from_a_play }}'\nAnsible_Host: b\n"
    for field, function in {"become_pass": "lookup", "port": "query"}.items():
        variables += f"ansible_{field}: x{{{{ {function}('pipe', 'touch {tmp_path}/ran') }}}}\n"
    inventory = load(tmp_path, "all:\n  hosts: a\n  vars:\n" + textwrap.indent(variables, "    "))
    assert inventory.nodes[0].login == Login("a")
    assert (len(inventory.warnings), len(inventory.unread)) == (1, 5)
    assert not (tmp_path / "ran").exists()
    assert (inventory.job_vars["open"], "sealed" in inventory.job_vars) == (1, False)
    assert playbook_scope(inventory.playbook_vars, Vault([b"hunter2"]))["ansible_password"]


def test_jobs_do_not_get_the_logins_passwords(tmp_path):
    inventory = load(tmp_path, "nodes: [a]\nvars: {ansible_become_password: hunter2, open: a}\n")
    assert (list(inventory.job_vars), inventory.playbook_vars["ansible_become_password"]) == (["open"], "hunter2")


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
    assert peer_address(node, seen | {"provided": "198.51.100.2"}) == "198.51.100.2"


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


@pytest.mark.parametrize("first", ["localhost", "127.0.0.1", "::1"])
def test_peers_elsewhere_do_not_dial_a_login_to_localhost_at_their_loopback(tmp_path, first):
    nodes = load(tmp_path, f"{first} slots=1\n198.51.100.12 slots=1\n").nodes
    seen = {"arrival": "127.0.0.1", "port": 22, "outward": "203.0.113.9"}
    assert peer_address(nodes[0], seen, nodes) == (source_address_toward("198.51.100.12") or "203.0.113.9")
    assert peer_address(nodes[0], seen, nodes[:1]) == "127.0.0.1"


def test_a_node_may_have_a_python_of_its_own_in_yaml_and_in_ansibles_formats(tmp_path):
    native = load(tmp_path, "nodes: [{name: 'gpu[1-2]', python: ~/my env/bin/python}, gpu3]")
    for name in ("yaml", "ansible"):
        again = load(tmp_path, FORMATS[name].write(native, native.nodes))
        assert [node.python for node in again.nodes] == ["~/my env/bin/python", "~/my env/bin/python", None]
    for bad in ("python3", "/opt/conda/", "/a!b/python"):
        with pytest.raises(BadInput, match="'python' must be the path of a program"):
            load(tmp_path, f"nodes: [{{name: gpu1, python: '{bad}'}}]")


@pytest.mark.parametrize(
    ("addresses", "port", "pairs"),
    [
        ("203.0.113.1 203.0.113.2 203.0.113.3", 22, {}),
        ("127.0.0.1 127.0.0.1 127.0.0.1", 2222, {}),
        ("203.0.113.1 203.0.113.2 203.0.113.3", 2222, {"a": ["c"], "b": ["a"], "c": ["b"]}),
        ("203.0.113.1 203.0.113.2 203.0.113.1", 22, {"a": ["c"], "b": ["a"], "c": ["a", "b"]}),
    ],
)
def test_nodes_dial_each_other_first_only_behind_mapped_ports_or_with_one_address(tmp_path, addresses, port, pairs):
    nodes = load(tmp_path, "nodes: [a, b, c]").nodes
    seen = {name: {"port": port} for name in "abc"}
    assert pairs_to_try(nodes, dict(zip("abc", addresses.split(), strict=True)), seen) == pairs


@pytest.mark.parametrize("stated", ["203.0.113.77/24", "127.0.0.1", "gpu1.invalid", ""])
def test_a_stated_address_that_is_not_the_nodes_own_is_ignored(monkeypatch, stated):
    monkeypatch.setenv("NODE_ADDR", stated)
    assert whereabouts()["provided"] is None
