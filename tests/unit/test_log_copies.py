"""A log, its copies and their readers, with the real files and without the network."""

import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.logs import copy_sender, copy_store, log_reader, logfile
from clusterctl.node.run.logs.copy_sender import CopySender
from clusterctl.node.run.logs.copy_store import CopyStore
from clusterctl.node.run.logs.log_replicator import ring_after
from clusterctl.node.run.logs.logfile import LINE, LogWriter, segment_numbers, segment_path
from clusterctl.node.run.record.folder import RunFolder
from unit.log_cluster import Cluster
from unit.test_log_pipeline import read_on
from unit.test_log_retention import SIZE, flood, quiet, size_of


def sender_to(holder, record, name="a.1", is_original=True):
    store, listings = CopyStore(RunFolder(holder)), {}

    def ask(request, data):
        if "refusal" in (answer := store.answer(request, data, listings)):
            raise Refusal(answer["refusal"])
        return answer

    holder.mkdir(exist_ok=True)
    return CopySender(record, name, ask, is_original)


def contents(logs):
    return {path.name: path.read_bytes() for path in logs.iterdir()}


def test_a_copy_rotates_with_its_log_and_keeps_a_quiet_ranks_lines(tmp_path):
    writer, sender = LogWriter(tmp_path / "logs", SIZE), sender_to(tmp_path / "b", tmp_path)
    copy = tmp_path / "b/copies/a.1/logs"
    for text in (b"one", b"two", b"three"):
        writer.write(1, 1, LINE, text + b"\n")
        for lines in (100, 5000):
            flood(writer, lines=lines)
            sender.send_news()
            assert contents(copy) == contents(tmp_path / "logs")
    assert quiet(read_on(copy, [1, 0])[0]) == [b"one", b"two", b"three"]
    assert size_of(copy) <= SIZE + 1024


def test_a_holder_that_is_short_of_space_gives_back_all_that_the_sender_still_has(tmp_path):
    LogWriter(tmp_path / "logs", SIZE).write(1, 0, LINE, b"lost in a power cut\n")
    sender_to(tmp_path / "b", tmp_path).send_news()
    segment_path(tmp_path / "logs", 1).write_bytes(b"")
    flood(writer := LogWriter(tmp_path / "logs", SIZE), lines=500)
    (sender := sender_to(tmp_path / "b", tmp_path)).send_news()
    assert len(read_on(tmp_path / "b/copies/a.1/logs", [1, 0])[0]) == 501
    writer.write(1, 0, LINE, b"more\n")
    nearly_full = shutil.disk_usage(tmp_path)._replace(total=10**12, free=copy_store.RESERVED_BYTES)
    with mock.patch("shutil.disk_usage", return_value=nearly_full):
        for each in (sender, sender_to(tmp_path / "b", tmp_path)):
            with pytest.raises(Refusal, match="nearly full"):
                each.send_news()
    assert read_on(tmp_path / "b/copies/a.1/logs", [1, 0])[0] == [b"lost in a power cut"]


def test_an_old_copy_that_is_passed_on_leaves_a_newer_one_as_it_is(tmp_path):
    writer = LogWriter(tmp_path / "logs", SIZE)
    for holder in ("b", "c"):
        writer.write(1, 1, LINE, b"quiet\n")
        flood(writer)
        (tmp_path / "progress.json").write_text(holder)
        sender_to(tmp_path / holder, tmp_path).send_news()
    sender_to(tmp_path / "c", tmp_path / "b/copies/a.1", is_original=False).send_news()
    assert contents(tmp_path / "c/copies/a.1/logs") == contents(tmp_path / "logs")
    assert (tmp_path / "c/copies/a.1/progress.json").read_text() == "c"


@pytest.mark.parametrize(("copy", "name"), [("../a.1", "000001.log"), ("a.1", "../../x.log"), ("a.1", "status.json")])
def test_a_holder_writes_only_logs_and_only_in_a_copy(tmp_path, copy, name):
    with pytest.raises(Refusal):
        CopyStore(RunFolder(tmp_path)).answer({"copy": copy, "name": name, "offset": 0}, b"x\n", {})


def test_each_member_is_first_in_line_for_one_log_and_a_former_member_has_a_place():
    assert [ring_after(node, "cab") for node in "abc"] == [["b", "c"], ["c", "a"], ["a", "b"]]
    assert ring_after("b", "ac") == ["c", "a"]


def test_a_new_supervisor_takes_no_number_that_a_lost_file_had_and_no_rotation_is_claimed(tmp_path):
    flood(LogWriter(tmp_path, SIZE), lines=200)
    _, lost = segment_numbers(tmp_path)
    segment_path(tmp_path, lost).unlink()
    LogWriter(tmp_path, SIZE)
    assert segment_numbers(tmp_path)[-1] > lost
    assert not log_reader.read_block(tmp_path, [1, 0])["rotated_away"]


def test_rotation_is_told_when_it_has_taken_all_up_to_a_new_supervisors_first_file(tmp_path):
    for _ in range(logfile.SEGMENTS + 1):
        LogWriter(tmp_path, SIZE).write(1, 0, LINE, b"line\n")
    assert log_reader.read_block(tmp_path, [1, 0])["rotated_away"]


def test_an_event_after_a_torn_one_is_whole(tmp_path):
    folder = RunFolder(tmp_path)
    folder.events_file.write_bytes(b'{"time": 1, "ev\0\0')
    folder.note("fenced")
    assert [event["event"] for event in folder.events()] == ["fenced"]


class Node:
    """The node whose log it is."""

    def __init__(self, cluster, total_bytes):
        self.cluster, self.total_bytes, self.count = cluster, total_bytes, 0
        self.logs = cluster.root / "a/logs"
        self.boot(is_continued=False)

    def boot(self, is_continued=True):
        self.writer, self.senders = LogWriter(self.logs, self.total_bytes, is_continued), {}

    def write(self, count):
        self.writer.write(1, 0, LINE, b"".join(b"%06d\n" % (self.count + at) for at in range(count)))
        self.count += count

    def copy(self, holder):
        name = f"a.{segment_numbers(self.logs)[0]}"
        self.senders.setdefault(holder, sender_to(self.cluster.root / holder, self.logs.parent, name)).send_news()

    def lose(self, share, has_zeros):
        """The end of what the last supervisor wrote, as a power cut does."""
        numbers = segment_numbers(self.logs)
        paths = [segment_path(self.logs, n) for n in numbers if n // logfile.SERIES == numbers[-1] // logfile.SERIES]
        left = int(sum(path.stat().st_size for path in paths) * share)
        for path in paths:
            size = path.stat().st_size
            if left < 0 and path != segment_path(self.logs, numbers[0]):
                path.unlink()
            elif left < size:
                os.truncate(path, max(left, 0))
                os.truncate(path, size if has_zeros else max(left, 0))
            left -= size


STEPS = st.one_of(
    st.tuples(st.just("write"), st.sampled_from([1, 5, 90, 400])),
    st.tuples(st.just("copy"), st.sampled_from("bc")),
    st.tuples(st.just("follow"), st.integers(1, 12)),
    st.tuples(st.sampled_from(["power cut", "zeros", "lost disk"]), st.floats(0, 1), st.integers(0, 12)),
)


@settings(max_examples=250)
@given(st.lists(STEPS, max_size=12), st.booleans(), st.integers(0, 500))
def test_through_power_cuts_and_lost_disks_a_reader_gets_each_line_that_any_node_has_once(steps, ends_dead, tail):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Cluster(Path(scratch), "abc") as cluster,
        mock.patch.object(copy_sender, "PIECE_BYTES", 1000),
    ):
        node, follower = Node(cluster, 2 * SIZE), cluster.follow()
        for step, *values in steps:
            if step == "write":
                node.write(*values)
            elif step == "copy":
                node.copy(*values)
            elif step == "follow":
                cluster.advance(*values)
            else:
                cluster.kill("a")
                shutil.rmtree(node.logs) if step == "lost disk" else node.lose(values[0], step == "zeros")
                cluster.advance(values[1])
                cluster.restore("a")
                cluster.advance(values[1] // 2)
                node.boot()
        if ends_dead:
            cluster.kill("a")
        folders = [*cluster.root.glob("*/copies/*/logs"), *([] if ends_dead else [node.logs])]
        stored = sorted({text for logs in folders for text in read_on(logs, [1, 0])[0]})
        followed = follower()
        assert followed == sorted(set(followed)) and set(stored) <= set(followed)
        assert cluster.read() == stored
        assert cluster.read(tail=tail) == stored[max(len(stored) - tail, 0) :]
        assert not any("rotated" in notice for notice in cluster.notices)


def test_a_stale_copy_brings_back_no_rotated_lines_and_hides_no_kept_ones(tmp_path):
    with Cluster(tmp_path, "abc") as cluster:
        node = Node(cluster, SIZE)
        node.write(50)
        node.copy("b")
        node.lose(0, has_zeros=False)
        node.boot()
        node.write(300)
        node.copy("b")
        node.writer.write(1, 1, LINE, b"quiet\n")
        node.write(9000)
        own = read_on(node.logs, [1, 0])[0]
        assert own[0] == b"quiet"
        assert cluster.read() == [b"%06d" % number for number in range(50)] + own
        assert [notice for notice in cluster.notices if "rotated" in notice] == cluster.notices != []
