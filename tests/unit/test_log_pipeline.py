import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.run.logs import log_reader
from clusterctl.node.run.logs.lines import MAX_LINE_BYTES, LineCutter
from clusterctl.node.run.logs.logfile import LINE, LogWriter, segment_path
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.runs.logs.folding import Folder
from clusterctl.runs.logs.merge import Merger, Record, parse_records

EVERYTHING = {"ranks": None, "since": None, "pattern": None, "first_attempt": None}
PIECES = st.lists(st.sampled_from([b"a", b" ", b"\xff", b"\n", b"\r", b"\r\n", b"hun", b"ter2", b"hunter2"]))
LINES = st.lists(st.binary(max_size=30).map(lambda line: line.replace(b"\n", b"")), min_size=1, max_size=30)


def cut(chunks, secrets=()):
    cutter = LineCutter(secrets)
    return b"".join(map(cutter.feed, chunks)) + cutter.finish()


def test_a_bar_leaves_its_last_state_and_crlf_is_a_line_end():
    assert cut([b"\r1%\r2", b"%\r3%\ndos\r", b"\n\nend\r"]) == b"3%\ndos\n\nend\n"


def test_a_nested_bar_is_redrawn_too():
    inner = [b"\n", b"\rinner 1\x1b[A", b"\n", b"\rinner 2\x1b[A", b"\n", b"\r       \x1b[A"]
    assert cut([b"\router 0", *inner, b"\router 1\n"]) == b"outer 0\nouter 1\n"


@given(PIECES)
def test_lines_do_not_depend_on_how_the_pipe_cut_them(pieces):
    whole = cut([b"".join(pieces)], [b"hunter2"])
    assert cut(pieces, [b"hunter2"]) == whole
    assert b"hunter2" not in whole


def test_an_unfinished_line_never_shows_the_start_of_a_secret():
    cutter = LineCutter([b"i is how the longest one starts", b"first line\nsecond line"])
    cutter.feed(b"key: second li")
    assert cutter.unfinished() == b"key: "


def test_an_endless_line_is_split_and_loses_nothing():
    lines = cut([b"x" * 65536] * 40).splitlines()
    assert sum(map(len, lines)) == 40 * 65536
    assert max(map(len, lines)) <= MAX_LINE_BYTES + 65536


def read_on(logs, cursor):
    texts = []
    while True:
        block = log_reader.read_block(logs, cursor)
        texts += [record.text for record in parse_records("node", block["records"])]
        cursor = block["cursor"]
        if block["at_end"]:
            return texts, cursor


@given(st.lists(LINES, min_size=1, max_size=4), st.integers(0, 50), st.integers(1, 200))
def test_a_reader_gets_each_line_once_across_files_and_blocks(batches, tail, block_size):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(log_reader, "BLOCK_BYTES", block_size):
        writer, cursor, seen = LogWriter(Path(folder), 16 * 600), [1, 0], []
        for lines in batches:
            writer.write(1, 0, LINE, b"\n".join(lines) + b"\n")
            texts, cursor = read_on(Path(folder), cursor)
            seen += texts
        assert seen == [line for lines in batches for line in lines]
        start, _ = log_reader.find_tail(Path(folder), EVERYTHING, tail)
        assert read_on(Path(folder), start)[0] == seen[max(len(seen) - tail, 0) :]


def test_a_log_is_finished_only_once_its_supervisor_has_come_and_gone(tmp_path):
    folder = RunFolder(tmp_path)
    with mock.patch.object(RunFolder, "of", return_value=folder):
        assert not log_reader.read("run", [1, 0], EVERYTHING, wait=0)["finished"]
        folder.status_file.touch()
        assert log_reader.read("run", [1, 0], EVERYTHING, wait=0)["finished"]


def test_a_tail_with_no_match_starts_at_the_end(tmp_path):
    LogWriter(tmp_path, 1 << 20).write(1, 0, LINE, b"a\nb\n")
    cursor, _ = log_reader.find_tail(tmp_path, EVERYTHING | {"pattern": "c"}, 5)
    assert read_on(tmp_path, cursor)[0] == []


def test_a_half_written_line_waits_for_its_end(tmp_path):
    segment_path(tmp_path, 1).write_bytes(b"\0\0damaged\n1.0 1 0 | whole\n1.0 1 0 | ha")
    texts, cursor = read_on(tmp_path, [1, 0])
    with segment_path(tmp_path, 1).open("ab") as file:
        file.write(b"lf\n")
    assert (texts, read_on(tmp_path, cursor)[0]) == ([b"whole"], [b"half"])


@given(st.lists(st.lists(st.integers(0, 9), max_size=12).map(sorted), min_size=1, max_size=4), st.randoms())
def test_a_backlog_is_merged_by_time_whichever_node_answers_first(times, random):
    unsent = {
        f"n{n}": [Record(t, f"n{n}", 1, 0, LINE, b"%d" % i) for i, t in enumerate(each)] for n, each in enumerate(times)
    }
    expected = {node: list(records) for node, records in unsent.items()}
    merger, shown = Merger(unsent), []
    while unsent:
        node = random.choice([node for node in unsent if not merger.holds(node)])
        count = random.randint(1, 4)
        block, unsent[node] = unsent[node][:count], unsent[node][count:]
        merger.add(node, block, has_more=bool(unsent[node]))
        unsent = {name: rest for name, rest in unsent.items() if rest or name != node}
        shown += merger.take()
    assert [record.time for record in shown] == sorted(time for each in times for time in each)
    assert {node: [record for record in shown if record.node == node] for node in expected} == expected


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([b"a", b"b", b"c"]), st.sampled_from([0, 0, 1]))))
def test_folding_keeps_every_line_and_each_ranks_order(lines):
    folder, folds, records, now = Folder(), [], [], 0
    for rank, text, delay in lines:
        now += delay
        records.append(Record(now, "node", 1, rank, LINE, text))
        folds += folder.add(records[-1], now)
    folds += folder.release(float("inf"))
    assert all(len({record.text for record in fold.records}) == 1 for fold in folds)
    assert all(len({record.rank for record in fold.records}) == len(fold.records) for fold in folds)
    unfolded = [record for fold in folds for record in fold.records]
    assert sorted(unfolded, key=lambda record: record.rank) == sorted(records, key=lambda record: record.rank)
