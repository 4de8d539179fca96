"""A quiet rank's lines outlast a loud one's flood, within the log's size."""

import shutil
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from clusterctl.node.run.logs import log_reader
from clusterctl.node.run.logs.logfile import LINE, LogWriter, segment_path
from unit.test_log_pipeline import EVERYTHING, read_on

SIZE = 64 * 1024


def flood(writer, rank=0, lines=5000):
    writer.write(1, rank, LINE, b"".join(b"flood %d\n" % number for number in range(lines)))


def quiet(texts):
    return [text for text in texts if not text.startswith(b"flood")]


def size_of(logs):
    return sum(path.stat().st_size for path in logs.iterdir())


def test_a_ranks_only_line_outlasts_a_flood(tmp_path):
    writer = LogWriter(tmp_path, SIZE)
    flood(writer)
    for stream in (1, None, "before"):
        writer.write(1, stream, LINE, f"from {stream}\n".encode())
        flood(writer)
    texts, _ = read_on(tmp_path, [1, 0])
    assert quiet(texts) == [b"from 1", b"from None", b"from before"]
    assert (texts[0], texts[-1]) == (b"flood 0", b"flood 4999")
    assert SIZE * 0.8 < size_of(tmp_path) <= SIZE + 1024
    start, times = log_reader.find_tail(tmp_path, EVERYTHING | {"ranks": [1]}, 5)
    assert (len(times), read_on(tmp_path, start)[0][0]) == (1, b"from 1")


def test_a_new_supervisor_keeps_what_the_last_one_wrote_and_kept(tmp_path):
    for text, lines_after in ((b"kept", 5000), (b"written", 300), (b"new", 5000)):
        writer = LogWriter(tmp_path, SIZE)
        flood(writer, lines=300)
        writer.write(1, 1, LINE, text + b"\n")
        flood(writer, lines=lines_after)
    assert quiet(read_on(tmp_path, [1, 0])[0]) == [b"kept", b"written", b"new"]


def test_an_archive_that_was_saved_before_and_after_has_each_line_once(tmp_path):
    writer = LogWriter(tmp_path / "logs", SIZE)
    flood(writer, lines=200)
    writer.write(1, 1, LINE, b"early\n")
    shutil.copytree(tmp_path / "logs", tmp_path / "archive")
    writer.write(1, 1, LINE, b"late\n")
    flood(writer)
    shutil.copytree(tmp_path / "logs", tmp_path / "archive", dirs_exist_ok=True)
    assert quiet(read_on(tmp_path / "archive", [1, 0])[0]) == [b"early", b"late"]
    assert len(log_reader.find_tail(tmp_path / "archive", EVERYTHING | {"ranks": [1]}, 5)[1]) == 2


def test_a_rotated_log_without_kept_lines_reads_whole(tmp_path):
    for number in (1, 7, 8):
        segment_path(tmp_path, number).write_bytes(b"%d.000 1 0 | in %d\n" % (number, number))
    assert read_on(tmp_path, [1, 0])[0] == [b"in 1", b"in 7", b"in 8"]
    assert [log_reader.read_block(tmp_path, [number, 0])["rotated_away"] for number in (1, 7)] == [True, False]


WRITES = st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1, 1, 3, 40, 400, 2500]), st.booleans()), max_size=14)


@settings(max_examples=40)
@given(WRITES, st.sampled_from([500, 100_000]), st.integers(0, 3000))
def test_every_rank_keeps_its_newest_lines_and_a_slow_follower_sees_them_once(writes, block_size, tail):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(log_reader, "BLOCK_BYTES", block_size):
        logs, written, followed, cursor = Path(folder), [], b"", [1, 0]
        writer = LogWriter(logs, SIZE)
        for rank, count, does_read in writes:
            lines = [b"%06d %d" % (len(written) + at, rank) for at in range(count)]
            writer.write(1, rank, LINE, b"\n".join(lines) + b"\n")
            written += lines
            assert size_of(logs) <= SIZE + 1024
            if does_read:
                block = log_reader.read_block(logs, cursor)
                followed, cursor = followed + block["records"], block["cursor"]
        seen = [record[-8:] for record in followed.splitlines()] + read_on(logs, cursor)[0]
        stored = read_on(logs, [1, 0])[0]
        assert (stored, seen) == (sorted(set(stored)), sorted(set(seen)))
        newest = {line for rank in b"0123" for line in [each for each in written if each[-1] == rank][-150:]}
        assert newest <= set(stored) <= set(seen) <= set(written)
        assert read_on(logs, log_reader.find_tail(logs, EVERYTHING, tail)[0])[0] == stored[max(len(stored) - tail, 0) :]
