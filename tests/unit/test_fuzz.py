"""Our own parsers, on damaged input. Each may refuse it, and none may fail in any other way.

For a long search: pytest tests/unit/test_fuzz.py --hypothesis-profile=long
"""

import contextlib
import struct
from unittest import mock

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from clusterctl import nodeset
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput
from clusterctl.inventory.loader import load_inventory
from clusterctl.node import wire
from clusterctl.playbook.loading.key_value import split_arguments
from harness import REPOSITORY

INVENTORIES = [path.read_bytes() for path in sorted((REPOSITORY / "inventories").iterdir())]
INVENTORIES.append(
    b"slurm:\n  login: me@198.51.100.1:22\n  time: 1-00:00:00\n  memory: 1GiB\n  options: [--exclusive]\n"
)
SPLINTERS = [
    *(bytes([each]) for each in b"[]{}:,-=#'\"\\ \t\n\r\0!&*|>@%?~;.\xff"),
    *(b"9" * 12, b"9" * 5000, b"{{", b"}}", b"{%", b"<<: ", b"[1-3]", b"null", b"\xc2\xb2", b"\xef\xbb\xbf", b"- "),
]


@st.composite
def damaged(draw, samples):
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 4))):
        at, length = draw(st.integers(0, len(data))), draw(st.integers(0, 12))
        copied = data[(start := draw(st.integers(0, len(data)))) : start + 20]
        data = data[:at] + draw(st.sampled_from([b"", copied, *SPLINTERS])) + data[at + length :]
    return data


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "inventory"


@given(damaged(INVENTORIES))
def test_inventories(file, data):
    file.write_bytes(data)
    try:
        names = [node.name for node in load_inventory(file).nodes]
    except BadInput as error:
        assert error.place
    else:
        assert len(set(names)) == len(names) > 0


@given(damaged([*INVENTORIES, (REPOSITORY / "benchmarks/node-setup.yml").read_bytes()]))
@example(b"# joined\n\xef\xbb\xbfall: 1\n")
def test_yaml_means_the_same_with_and_without_libyaml(data):
    source = data.decode(errors="replace")
    with contextlib.suppress(BadInput):
        with mock.patch.object(yaml, "__with_libyaml__", False):
            without = parse_yaml(source, "file")
        assert repr(parse_yaml(source, "file")) == repr(without)


@given(damaged([b"gpu[01-16,20],rack[a:c]n[1:9:4]", b"198.51.100.[11-14],[2001:db8::1]:22"]))
def test_node_sets(data):
    with contextlib.suppress(BadInput):
        assert len(nodeset.expand(data.decode(errors="replace"))) <= nodeset.MAX_NODES


@given(damaged([rb"""path=/a mode="0 6" line='x=\'y\' {{ a | f("b c") }}' creates={% if a %}b{% endif %} rest\x41"""]))
def test_key_value_lines(data):
    with contextlib.suppress(BadInput):
        options, rest = split_arguments(data.decode(errors="replace"))
        assert all(isinstance(each, str) for each in (rest, *options, *options.values()))


def framed(text):
    return struct.pack("!II", len(text), 3) + text + b"abc"


TEXTS = [rb'{"id":1,"result":[{"\u0000tail":[0,3]},{"a":null}]}', b"[" * 3000]


@given(damaged(TEXTS).map(framed) | damaged([framed(TEXTS[0]) * 2]))
def test_the_wire(data):
    with contextlib.suppress(wire.BadFrame):
        assert all(isinstance(message, dict) for message in wire.Decoder().feed(data))
