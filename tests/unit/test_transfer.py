import contextlib
import json
import os
import re
import socket
import ssl
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clusterctl.errors import BadInput
from clusterctl.node.refusal import Refusal
from clusterctl.node.transfer import places, receive_calls, source
from clusterctl.node.transfer.destination import Destination
from clusterctl.node.transfer.model import BLOCK_BYTES, checksum, pack
from clusterctl.node.transfer.relay import Relay
from clusterctl.node.transfer.tree import Tree
from clusterctl.transfer.batches import batches, suppliers
from clusterctl.transfer.certificate import new_credentials
from clusterctl.transfer.listing import exclusion_rules, own_name
from clusterctl.transfer.snapshot import take_snapshot
from harness import REPOSITORY, eventually


def entry(path, kind="file", size=0, link="", mode=0o755):
    return {"path": path, "kind": kind, "mode": mode, "mtime": 0, "size": size, "stamp": "", "link": link}


def destination(root, *entries):
    receiver = Destination(Tree(str(root), "top"), by_checksum=False, is_dry=False)
    receiver.compare([entry("", "folder"), *entries])
    return receiver


def piece(path, data, offset=0):
    return path, offset, len(data), checksum(data)


@given(st.lists(st.integers(0, 3 * BLOCK_BYTES) | st.sampled_from([0, BLOCK_BYTES, 2 * BLOCK_BYTES])))
def test_batches_are_bounded_and_cover_each_file_once(sizes):
    covered = {}
    for batch in batches(enumerate(entry("x", size=size) for size in sizes)):
        assert batch and sum(part.length for part in batch) <= BLOCK_BYTES
        for part in batch:
            assert part.offset == covered.get(part.number, 0)
            covered[part.number] = part.offset + part.length
    assert covered == dict(enumerate(sizes))


@given(st.integers(0, 5), st.integers(1, 60))
def test_a_node_asks_only_earlier_ones_and_none_is_first_choice_of_three(holders, others):
    order = range(holders + others)
    choices = [list(suppliers(order, holders, place)) for place in order[holders:]]
    assert [sorted(each) for each in choices] == [list(range(place)) for place in order[holders:]]
    firsts = [each[0] for each in choices if each]
    assert all(firsts.count(node) <= 2 for node in firsts)


@given(st.text("ab*?[]!/\\.# -", max_size=8))
def test_any_exclude_pattern_compiles_or_is_refused(pattern):
    with contextlib.suppress(BadInput):
        [(expression, excludes)] = exclusion_rules([pattern])
        assert re.compile(expression) and excludes != pattern.startswith("!")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    subprocess.run(["git", "init", "-q", root], check=True)
    for name in ("a.pt", "b.key", "sub/b.pt", "sub/b.key", "sub/in/sub", "sub/in/a.pt", "x.pt/b.key", "new\nline/a.pt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


NAMES = st.lists(st.sampled_from(["*", "**", "sub", "in", "*.pt", "b.*", "[ab].p?"]), min_size=1, max_size=3)
PATTERNS = st.tuples(st.sampled_from(["", "!", "/", "!/"]), NAMES.map("/".join), st.sampled_from(["", "/", " "]))


@given(st.lists(PATTERNS.map("".join), min_size=1, max_size=4))
@example(["*", "!*/", "!*.pt"])
@example(["sub/**", "!sub/b.pt"])
@example(["*.key", "!sub"])
@settings(deadline=None)
def test_excludes_and_ignore_files_leave_what_git_does(checkout, patterns):
    (checkout / ".git/info").mkdir(exist_ok=True)
    (checkout / ".git/info/exclude").write_text("\n".join(patterns))
    git = ["git", "-c", "core.excludesFile=", "ls-files", "-z", "-o", "--exclude-standard"]
    expected = set(subprocess.check_output(git, cwd=checkout, text=True).split("\0")[:-1])
    page = source.next_page("walk", str(checkout), exclusion_rules([*patterns, ".git"]), [])
    assert {each["path"] for each in page["entries"] if each["kind"] == "file"} == expected
    assert {each["path"] for each in take_snapshot(checkout).entries if "digest" in each} == expected


@pytest.mark.parametrize(
    ("typed", "dest", "is_folder", "expected"),
    [
        ("data", "new", True, "new"),
        ("data", "there", True, "there"),
        ("data", "there/", True, "there/data"),
        ("data/", "there/", True, "there"),
        (".", "there/", True, "there"),
        ("data", "", True, "data"),
        ("a/file", "new", False, "new"),
        ("a/file", "new/", False, "new/file"),
        ("a/file", "there", False, "there/file"),
        ("a/link", "there/", False, "there/link"),
        ("a/link", "there/", True, "there/link"),
        ("a/file", "there/link", False, "there/target"),
    ],
)
def test_where_a_push_lands(tmp_path, typed, dest, is_folder, expected):
    (tmp_path / "there").mkdir()
    (tmp_path / "there/link").symlink_to("target")
    found = places.landing(f"{tmp_path}/{dest}", str(tmp_path), own_name(typed), is_folder)
    assert os.path.join(*found) == str(tmp_path / expected)


@pytest.mark.parametrize("path", ["../../escaped", "a/../../../escaped", "{root}/escaped", "link/escaped", ".."])
@pytest.mark.parametrize("kind", ["file", "folder", "link"])
def test_no_listed_name_leads_outside(tmp_path, path, kind):
    path = path.format(root=tmp_path)
    (tmp_path / "dest").mkdir()
    with pytest.raises((Refusal, NotADirectoryError)):
        destination(tmp_path / "dest", entry("link", "link", link=str(tmp_path)), entry(path, kind, link="x"))
    assert os.listdir(tmp_path) == ["dest"]


def test_a_link_listed_after_its_file_is_replaced_and_set_id_bits_are_dropped(tmp_path):
    receiver = destination(tmp_path, entry("x", size=1, mode=0o6755), entry("x", "link", link=str(tmp_path / "out")))
    assert receiver.write([piece("x", b"1")], [b"1"])
    assert (os.listdir(tmp_path), (tmp_path / "top/x").lstat().st_mode) == (["top"], 0o100755)


def test_an_existing_destination_keeps_its_mode_and_a_wrong_block_is_not_written(tmp_path):
    (tmp_path / "top").mkdir(0o700)
    receiver = destination(tmp_path, entry("x", size=1), entry("", "end"))
    assert not receiver.write([piece("x", b"1")], [b"2"])
    receiver.end_page()
    assert (os.listdir(tmp_path / "top"), (tmp_path / "top").stat().st_mode & 0o777) == ([], 0o700)


def test_two_transfers_at_once_each_leave_a_whole_file(tmp_path):
    blocks = [b"a" * BLOCK_BYTES, b"b" * BLOCK_BYTES]
    receivers = [destination(tmp_path, entry("x", size=2 * BLOCK_BYTES)) for _ in blocks]
    for offset in (0, BLOCK_BYTES):
        for receiver, block in zip(receivers, blocks, strict=True):
            receiver.write([piece("x", block, offset)], [block])
    for receiver, block in zip(receivers, blocks, strict=True):
        receiver.finish("x")
        assert set((tmp_path / "top/x").read_bytes()) == set(block)
    assert os.listdir(tmp_path / "top") == ["x"]


def test_a_transfer_resumes_from_one_that_still_holds_its_lock(tmp_path):
    block = os.urandom(BLOCK_BYTES)
    cut_off, resumed = (destination(tmp_path, entry("x", size=BLOCK_BYTES + 1)) for _ in range(2))
    cut_off.write([piece("x", block)], [block])
    assert resumed.reuse([piece("x", block), piece("x", b"!", BLOCK_BYTES)]) == [True, False]
    resumed.write([piece("x", b"!", BLOCK_BYTES)], [b"!"])
    resumed.finish("x")
    cut_off.close()
    assert (tmp_path / "top/x").read_bytes() == block + b"!"
    assert os.listdir(tmp_path / "top") == ["x"]


def test_a_node_serves_only_this_push_to_its_members_while_it_hears_from_the_controller(tmp_path, monkeypatch):
    credentials = new_credentials()
    member, stranger = (Relay(each, "127.0.0.1", lambda *_: b"") for each in (credentials, new_credentials()))
    receive_calls.begin("key", str(tmp_path), "top", False, False)
    try:
        receive_calls.compare("key", pack([entry("", "folder"), entry("sent", size=4), entry("old", size=4)]))
        receive_calls.write("key", [piece("sent", b"ours")], [b"ours"])
        for name in ("old", "other"):
            (tmp_path / "top" / name).write_text("hers")
        port = receive_calls.join("key", credentials, "127.0.0.1")
        asked = [piece(name, b"1234") for name in ("sent", "old", "other", "../top/other")]
        assert member.fetch("127.0.0.1", port, asked) == [b"ours", b"", b"", b""]
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.check_hostname = False
        trusting.load_verify_locations(cadata=credentials["certificate"])
        with pytest.raises(OSError), trusting.wrap_socket(socket.create_connection(("127.0.0.1", port))) as keyless:
            keyless.sendall(json.dumps(asked).encode() + b"\n")
            keyless.recv(1) or keyless.sendall(b"closed")
        with pytest.raises(ssl.SSLError):
            stranger.fetch("127.0.0.1", port, asked)
        monkeypatch.setattr(receive_calls, "LEASE_SECONDS", 0)

        def is_refused():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port))

        eventually(is_refused, seconds=10)
    finally:
        receive_calls.end("key")
        member.close()
        stranger.close()


def test_both_ends_work_under_the_oldest_python(tmp_path, oldest_python):
    (tmp_path / "from").mkdir()
    (tmp_path / "from/file").write_text("text")
    script = """if True:
        import json, sys
        from clusterctl.node.transfer import model, places, receive_calls as end, source
        entries = source.next_page("walk", "from", [], [])["entries"]
        pieces = [("file", 0, 4, *source.digests([("from/file", entries[1]["stamp"], 0, 4)]))]
        credentials = json.load(sys.stdin)
        for key in "ab":
            end.begin(key, ".", key, False, False)
            end.compare(key, model.pack(entries))
        ports = [end.join(key, credentials, "127.0.0.1") for key in "ab"]
        end.write("a", pieces, [b"text"])
        end.fetch("b", pieces, "127.0.0.1", ports[0])
    """
    arguments = {"cwd": tmp_path, "env": {"PYTHONPATH": str(REPOSITORY)}, "input": json.dumps(new_credentials())}
    subprocess.run([oldest_python, "-B", "-c", script], check=True, text=True, **arguments)
    assert (tmp_path / "b/file").read_text() == "text"
