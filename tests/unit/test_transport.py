"""The message codec, and files between two workers over real TLS on loopback."""

import io
import itertools
import json
import os
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clusterctl.node import file_stream, messages, trees
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.rpc import peer_copy
from clusterctl.transfer.certificate import new_credentials


@pytest.mark.parametrize("seed", range(10))
def test_messages_arrive_whole_however_they_are_cut(seed):
    chance = random.Random(seed)
    sent = [{"text": "".join(chance.choices('a\n"é\0\udcff', k=chance.randrange(40)))} for _ in range(20)]
    data, decoder = b"".join(map(messages.encode, sent)), messages.Decoder(limit=300)
    cuts = [0, *sorted(chance.choices(range(len(data)), k=30)), len(data)]
    assert [each for start, end in itertools.pairwise(cuts) for each in decoder.feed(data[start:end])] == sent
    stream = io.BytesIO(data)
    assert [messages.receive(stream) for _ in sent] == sent
    with pytest.raises(ConnectionError):
        messages.receive(stream)


@pytest.mark.parametrize(
    ("data", "problem"), [(b"1" * 100, "too large"), (b"1" * 100 + b"\n", "too large"), (b"{\xff\n", "garbled")]
)
def test_a_bad_message_is_refused(data, problem):
    with pytest.raises(Refusal, match=problem):
        messages.receive(io.BytesIO(data), limit=100)
    with pytest.raises(Refusal, match=problem):
        messages.Decoder(limit=100).feed(data)


@pytest.fixture
def share(tmp_path, monkeypatch):
    """Copies from/ to to/, and gives each worker's error. `on_write` may change what the sender writes."""
    monkeypatch.setenv("CLUSTERCTL_SHARING_KEY", json.dumps(new_credentials()))
    (tmp_path / "from").mkdir()

    def share(on_write=lambda data: data):
        files = list(trees.walk(str(tmp_path / "from")))[1:]

        class Tapped:
            def __init__(self, stream):
                self.readline, self.flush = stream.readline, stream.flush
                self.write = lambda data: stream.write(on_write(data))

        def offer(stream):
            peer_copy.send_list(stream, [peer_copy.entry_of("", found) for found in files])
            peer_copy.send_files(Tapped(stream), files)

        def fetch(stream):
            entries = [peer_copy.Entry(*each) for each in peer_copy.receive_list(stream)]
            peer_copy.receive_files(stream, entries, {n: tmp_path / "to" / each.path for n, each in enumerate(entries)})

        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        specs = [{"plan": {"node": node}, "workers": ["a", "b"], "master_address": "127.0.0.1"} for node in "ab"]
        with ThreadPoolExecutor() as pool:
            workers = [pool.submit(peer_copy.connect_workers, spec, port, offer, fetch) for spec in specs]
        return [worker.exception() for worker in workers]

    return share


@pytest.mark.parametrize("count", [0, 2, 5])
def test_a_listing_takes_as_many_messages_as_it_needs(share, tmp_path, monkeypatch, count):
    monkeypatch.setattr(peer_copy, "_ITEMS_PER_MESSAGE", 2)
    contents = {str(number): os.urandom(number * 100_000) for number in range(count)}
    for name, content in contents.items():
        (tmp_path / "from" / name).write_bytes(content)
    assert share() == [None, None]
    assert {path.name: path.read_bytes() for path in tmp_path.glob("to/*")} == contents


def test_a_file_that_is_rewritten_under_its_old_time_while_it_is_shared_is_not_put_in_place(share, tmp_path):
    (path := tmp_path / "from/data").write_bytes(b"a" * 3_000_000)
    mtime = path.stat().st_mtime_ns

    def rewrite(data):
        path.write_bytes(b"b" * 3_000_000)
        os.utime(path, ns=(mtime, mtime))
        return data

    sender, receiver = share(rewrite)
    assert f"{path} changed while it was being copied" in str(sender)
    assert receiver and not os.listdir(tmp_path / "to")


def test_a_file_that_is_damaged_on_its_way_is_not_put_in_place(share, tmp_path):
    (tmp_path / "from/data").write_bytes(b"#" * 1000)
    _, receiver = share(lambda data: data.replace(b"#", b"!", 1))
    assert "data was damaged on its way" in str(receiver)
    assert not os.listdir(tmp_path / "to")


def test_a_file_that_only_gains_a_link_while_it_is_sent_has_not_changed(tmp_path):
    (path := tmp_path / "data").write_bytes(b"content")
    time.sleep(0.03)  # So that the link gives it another ctime.
    stream, copy = io.BytesIO(), io.BytesIO()
    file_stream.send(stream, path, "data", 7, path.stat().st_mtime_ns, throttle=lambda _: os.link(path, f"{path}2"))
    stream.seek(0)
    file_stream.receive(stream, copy, "data", 7)
    assert copy.getvalue() == b"content"
