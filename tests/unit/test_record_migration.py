"""What each format stored is read in exactly the shape that today's types give."""

import json
import shutil
import typing

import pytest

from clusterctl.node.run.metrics.progress import Progress
from clusterctl.node.run.model import spec, status
from clusterctl.node.run.record import ballot_file
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.record.inspection import NodeView
from clusterctl.node.run.record.migration import load_record
from harness import FIXTURES

TYPES = {"spec.json": spec.Spec, "status.json": status.NodeStatus, "progress.json": Progress}
STORED = sorted(path for path in FIXTURES.glob("format-*/**/*.json") if path.name in TYPES)


def mismatches(value, kind, where=""):
    """The keys that a TypedDict lacks or has too many, at any depth."""
    if typing.is_typeddict(kind) and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        yield from (f"{where}.{key}" for key in (value.keys() - hints.keys()) | (kind.__required_keys__ - value.keys()))
        for key in value.keys() & hints.keys():
            yield from mismatches(value[key], hints[key], f"{where}.{key}")
    elif typing.get_origin(kind) in (list, dict) and isinstance(value, typing.get_origin(kind)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from mismatches(each, typing.get_args(kind)[-1], where)
    elif typing.get_origin(kind) not in (list, dict):
        for alternative in typing.get_args(kind):
            yield from mismatches(value, alternative, where)


@pytest.mark.parametrize("path", STORED, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_a_stored_file_has_every_key_of_its_type_and_no_other(path):
    record = load_record(path)
    assert record["format"] == spec.FORMAT and not list(mismatches(record, TYPES[path.name]))


def test_the_check_sees_a_file_that_was_not_migrated():
    unmigrated = json.loads((FIXTURES / "format-1/run/node1/status.json").read_text())
    assert {".gave_up", ".fenced_at", ".report.acts_done"} <= set(mismatches(unmigrated, status.NodeStatus))


@pytest.mark.parametrize("version", [1, 2])
def test_an_archive_and_the_latest_attempt_in_it(version):
    archive = FIXTURES / f"format-{version}/archive"
    for node_view in load_record(archive / "archive.json")["node_views"].values():
        assert not list(mismatches(node_view, NodeView))
    assert not list(mismatches(RunFolder(archive / "nodes/node1").spec(), spec.Spec))


def test_a_ballot():
    folder = RunFolder(FIXTURES / "format-2/archive/nodes/node2")
    ballot = ballot_file.read(folder, folder.launched_spec())
    assert ballot["term"] == 2 and not list(mismatches(ballot, status.Ballot))


def test_events_of_both_formats_and_a_damaged_line_in_one_file(tmp_path):
    folder = RunFolder(shutil.copytree(FIXTURES / "format-1/archive/nodes/node1", tmp_path / "run"))
    with folder.events_file.open("a") as file:
        file.write('{"time": 1, "ev\n[]\n{"time": "x", "event": "exit"}\n')
    folder.note("decision", phase="over")
    phases = [each["phase"] for each in folder.events() if each["event"] == "decision"]
    assert {"collecting_errors", "backoff"} <= set(phases) and phases[-2:] == ["over", "over"]


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 1, "report": 3}'])
def test_a_damaged_file_reads_as_a_missing_one(tmp_path, content):
    for name in ("spec.json", "status.json", "archive.json"):
        (tmp_path / name).write_text(content)
        assert load_record(tmp_path / name) is None
