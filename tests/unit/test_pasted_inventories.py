"""Text that is not a clean list of nodes, and values that would break out of a generated file."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.errors import BadInput
from clusterctl.inventory.detection import parser_for
from clusterctl.inventory.loader import load_inventory
from clusterctl.inventory.writer import FORMATS


def read(text):
    return parser_for(text, Path("/hosts"))(text, Path("/hosts"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpu1,198.51.100.11\ngpu2,198.51.100.12\n", ":1: the row with 198.51.100.11 could be several nodes"),
        ("gpu1,198.51.100.11\n", ":1: the row with 198.51.100.11"),
        ("198.51.100.11;gpu1\n", ":1: the row with 198.51.100.11"),
        ("gpu1\tubuntu@198.51.100.11:2222\n", ":1: the row with 198.51.100.11:2222"),
        ("198.51.100.11,ubuntu,hunter2\n", ":1: the row with 198.51.100.11"),
        ("gpu1,198.51.100.11 slots=8\n", ":1: the row with 198.51.100.11"),
        ("nodes:\n- gpu1,198.51.100.11\n", ":2: the row with 198.51.100.11"),
        ("203.0.113.1,198.51.100.11\n203.0.113.2,198.51.100.12\n", ":1: this looks like a table"),
        ("gpu1 gpu1.example.org\ngpu2 gpu2.example.org\n", ":1: this looks like a table"),
        ("hostname\ngpu1\ngpu2\n", ":1: 'hostname' looks like a title or a table's heading"),
        ("name,ip\ngpu1,198.51.100.11\n", ":1: 'name,ip' looks like a title"),
        ("Host IP\ngpu1 198.51.100.11\n", ":1: 'Host ...' looks like a title"),
        ("PrivateIpAddress\n198.51.100.11\n", ":1: 'PrivateIpAddress' looks like a title"),
        ("My training cluster\n198.51.100.11\n", ":1: 'My ...' looks like a title"),
        ("Production\ngpu1\ngpu2\n", ":1: 'Production' looks like a title"),
        ("training\n198.51.100.11\n", ":1: 'training' looks like a title"),
        ("gpu1\ngpu2\nRack B\ngpu3\n", ":3: 'Rack ...' looks like a title"),
        ("Hosts\ngpu1 slots=8\n", ":1: 'Hosts' looks like a title"),
        ("gpu1:8\ngpu2:8\n", ":1: the 8 in 'gpu1:8' could be its slots"),
        ("localhost:4,gpu2:4\n", ":1: the 4 in 'localhost:4' could be its slots"),
        ("me@cpu[1-4]:64\n", ":1: the 64 in 'cpu[1-4]:64' could be its slots"),
        ("[gpus]\ngpu1:8\n", ":2: the 8 in 'gpu1:8' could be its slots"),
        ("nodes: ['gpu1:8']\n", ":1: the 8 in 'gpu1:8' could be its slots"),
        ("ssh gpu1 nvidia-smi\n", ":1: the ssh command must name one host"),
        ("sudo ssh gpu1\n", ":1: the line has words before an ssh command"),
        ("PublicIPv4\n198.51.100.11\n", ":1: 'PublicIPv4' looks like a title"),
        ("server\ngpu1\n", ":1: 'server' looks like a title"),
        ("ssh -p many gpu1\n", ":1: the port must be a whole number"),
        ("gpu1.example.org 8x A100\n", "'8x' looks like a description of gpu1.example.org"),
    ],
)
def test_what_is_not_a_list_of_nodes_is_refused_with_its_cause(text, expected):
    with pytest.raises(BadInput) as refusal:
        read(text)
    assert expected in str(refusal.value) and "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("master\n198.51.100.11\n", "master 198.51.100.11"),
        ("alpha\nbeta\ngamma\n", "alpha beta gamma"),
        ("gpu-server\n", "gpu-server"),
        ("server\n", "server"),
        ("gpu-node\ngpu-worker\ngpuhost\n", "gpu-node gpu-worker gpuhost"),
        ("head-node\n198.51.100.11\n", "head-node 198.51.100.11"),
        ("Alpha\nBeta\n", "Alpha Beta"),
        ('"198.51.100.11",\n"gpu2"\n', "198.51.100.11 gpu2"),
        ("gpu1 gpu2,gpu3\n", "gpu1 gpu2 gpu3"),
        ("gpu[1-2],login\n198.51.100.[1-2],head\n", "gpu1 gpu2 login 198.51.100.1 198.51.100.2 head"),
        ("me@server\nserver2:2222\nserver3:443\n", "server server2 server3"),
        ("server slots=8\n", "server"),
        ("nodes: [server]\nssh: {jump: 'gate:80'}\n", "server"),
        ("Host server\n  HostName 198.51.100.11\n", "server"),
        ("gpu1 ansible_port=8\ngpu2 slots=8\n", "gpu1 gpu2"),
    ],
)
def test_lists_that_resemble_those_are_read(text, names):
    assert [node.name for node in read(text).nodes] == names.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\x1b[32mgpu1\x1b[0m\n", "colour codes"), ("```\ngpu1\n```", "Markdown"), ("sep=,\ngpu1", "sep=")],
)
def test_what_came_along_with_the_text_is_named(tmp_path, text, cause):
    (tmp_path / "hosts").write_text(text)
    with pytest.raises(BadInput, match=cause):
        load_inventory(tmp_path / "hosts")


def test_every_command_warns_of_a_variable_in_the_wrong_case(user):
    user.write("inventory.yaml", "here ansible_connection=local Ansible_User=ann\n")
    assert "Ansible_User is not ansible_user" in user("exec", "true").stderr


def test_pasted_ssh_commands_are_read():
    text = """
    ssh ubuntu@198.51.100.11
    $ ssh -p 40022 root@198.51.100.12 -L 8080:localhost:8080
    ssh 198.51.100.13 -l me -i "/my keys/a.pem" -o ProxyJump=gate
    """
    logins = [node.login for node in read(text).nodes]
    assert [(each.user, each.address, each.port, each.key, each.ssh_arguments) for each in logins] == [
        ("ubuntu", "198.51.100.11", 22, None, ()),
        ("root", "198.51.100.12", 40022, None, ()),
        ("me", "198.51.100.13", 22, Path("/my keys/a.pem"), ("-o", "ProxyJump=gate")),
    ]


@given(
    st.sampled_from(["", "name{}ip\n", "Host{}Address\n", "Our nodes\n"]),
    st.sampled_from([",", ", ", ";", " ", "\t", " | "]),
    st.lists(
        st.sampled_from(["gpu{}", "198.51.100.{}", "me@203.0.113.{}", "n{}.example.org"]), min_size=2, unique=True
    ),
    st.integers(2, 5),
)
def test_no_table_is_taken_for_a_list(heading, separator, columns, rows):
    lines = [separator.join(column.format(row) for column in columns) for row in range(1, rows + 1)]
    with pytest.raises(BadInput, match=r"^/hosts:1: .*(table|several nodes)"):
        read(heading.format(separator) + "\n".join(lines))


def test_init_takes_no_pasted_text_for_nodes(user):
    refused = {
        "ssh ubuntu@198.51.100.11": "'ssh' is a command",
        "gpu1,198.51.100.11 gpu2,198.51.100.12": "could be several nodes",
        "gpu1 198.51.100.11 gpu2 198.51.100.12": "take turns",
        "HOSTNAME gpu1": "looks like a title",
        "gpu1:8 gpu2:8": "could be its slots",
    }
    for words, cause in refused.items():
        assert cause in user("init", *words.split(), status=2).stderr
        assert not list(user.cwd.iterdir())
    user("init", "ssh -p 2222 ubuntu@198.51.100.11", "gpu2")
    assert [(node["name"], node["port"]) for node in user.json("inventory")["nodes"]] == [
        *(("198.51.100.11", 2222), ("gpu2", 22))
    ]


@pytest.mark.parametrize("character", ["\n", "\r", "\x1b", "\x7f", "\x85", "\u2028"])
@pytest.mark.parametrize(
    "text",
    [
        "nodes: [a]\nssh: {key: VALUE}",
        "nodes: [a]\nssh: {known_hosts: VALUE}",
        "nodes: [a]\nssh: {options: [-i, VALUE]}",
        "nodes: [a]\nlab: VALUE",
        "nodes: [a]\nwork_root: VALUE",
        "nodes: [{name: a, groups: [VALUE]}]",
        "all: {hosts: {a: {ansible_ssh_private_key_file: VALUE}}}",
    ],
)
def test_no_value_has_a_control_character(text, character):
    with pytest.raises(BadInput, match=r"^/hosts:\d: .*(line break|control character)"):
        read(text.replace("VALUE", json.dumps(f"/k{character}ProxyCommand=x")))


def test_nor_does_the_folder_that_a_key_is_relative_to(tmp_path, monkeypatch):
    (folder := tmp_path / "a\nProxyCommand x").mkdir()
    monkeypatch.chdir(folder)
    inventory = read("a ansible_private_key_file=key\n")
    for name in ("ssh", "ansible", "yaml"):
        with pytest.raises(BadInput, match="line break"):
            FORMATS[name].write(inventory, inventory.nodes)


def test_values_stay_text_in_written_files(tmp_path):
    inventory = read("nodes: [a]\nssh: {known_hosts: '/50%h', options: [\"-o ProxyCommand=find '{{.IP}}' %h\"]}")
    for name in ("ssh", "ansible"):
        (tmp_path / name).write_text(FORMATS[name].write(inventory, inventory.nodes))
    assert load_inventory(tmp_path / "ansible").nodes[0].login.ssh_arguments[-1] == "ProxyCommand=find '{{.IP}}' %h"
    assert "userknownhostsfile /50%h\n" in subprocess.check_output(["ssh", "-GTF", tmp_path / "ssh", "a"], text=True)
