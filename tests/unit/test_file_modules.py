"""The file modules, run on this machine: what a comparison with Ansible cannot show."""

import configparser
import os
import stat
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.errors import BadInput
from clusterctl.node.modules.file_writer import write_file
from clusterctl.node.modules.files.blockinfile import blockinfile
from clusterctl.node.modules.files.file import file
from clusterctl.node.modules.files.find import find
from clusterctl.node.modules.files.ini_file import ini_file
from clusterctl.node.modules.files.lineinfile import lineinfile
from clusterctl.node.modules.files.stat import stat as stat_module
from clusterctl.node.modules.task import Failed, Task
from clusterctl.playbook.actions.fetch import local_path

TASK = Task(check=False, diff=True, environment={})
WORDS = st.text("abc", min_size=1, max_size=2)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("edits") / "file"


def test_a_reader_keeps_the_old_content_and_nothing_is_left_behind(tmp_path):
    path = tmp_path / "f"
    path.write_text("old")
    with path.open() as reader:
        write_file(TASK, path, b"new", validate="grep -q new %s")
        assert (reader.read(), path.read_text()) == ("old", "new")
    with pytest.raises(Failed, match="status 1"):
        write_file(TASK, path, b"bad", backup=True, validate="grep -q new %s")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"f": "new"}


def test_backups_within_one_second_are_all_kept_and_stay_private(tmp_path):
    path = tmp_path / "f"
    path.write_text("0")
    path.chmod(0o600)
    backups = [Path(write_file(TASK, path, b"%d" % n, backup=True)["backup_file"]) for n in (1, 2, 3)]
    assert [(each.read_text(), stat.S_IMODE(each.stat().st_mode)) for each in backups] == [(n, 0o600) for n in "012"]


def test_a_files_name_never_reaches_a_validating_shell(tmp_path):
    write_file(TASK, tmp_path / "a.b;false", b"x", validate="sh -c 'test -s %s'")
    assert (tmp_path / "a.b;false").read_text() == "x"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Failed, match="not a regular file"):
        write_file(TASK, tmp_path / "pipe", b"x")


def test_links_that_loop_end_a_descent(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").touch()
    (tmp_path / "d/up").symlink_to(tmp_path)
    assert file(TASK, path=str(tmp_path), recurse=True, mode="u=rwX,go=")["changed"]
    found = find(TASK, paths=[str(tmp_path)], recurse=True, follow=True)["files"]
    assert [(each["path"], each["mode"]) for each in found] == [(f"{tmp_path}/d/f", "0600")]


def test_nothing_to_change_starts_no_process(tmp_path, monkeypatch):
    path = tmp_path / "f"
    path.write_text("x\n")
    monkeypatch.setattr(subprocess, "Popen", None)
    assert stat_module(TASK, path=str(path))["stat"]["size"] == 2
    assert not lineinfile(TASK, path=str(path), line="x", validate="true %s")["changed"]


def test_a_line_is_not_joined_to_a_last_line_that_has_no_end(scratch):
    scratch.write_text("last")
    lineinfile(TASK, path=str(scratch), line="new", insertafter="last")
    assert scratch.read_text() == "last\nnew\n"


@given(st.binary(max_size=30), WORDS, st.sampled_from([None, "BOF", "EOF", "a"]))
def test_a_block_comes_and_goes_without_harm(scratch, content, block, insertbefore):
    scratch.write_bytes(content + b"\n")
    put = [blockinfile(TASK, path=str(scratch), block=block, insertbefore=insertbefore)["changed"] for _ in range(2)]
    blockinfile(TASK, path=str(scratch), state="absent")
    assert (put, scratch.read_bytes()) == ([True, False], content + b"\n")


@given(st.lists(st.tuples(WORDS, WORDS, st.none() | WORDS), max_size=8), st.booleans())
def test_ini_file_agrees_with_configparser(scratch, edits, no_extra_spaces):
    scratch.write_text("")
    expected = {}
    for section, option, value in edits:
        arguments = {"section": section, "option": option, "value": value, "state": "present" if value else "absent"}
        changed = ini_file(TASK, path=str(scratch), no_extra_spaces=no_extra_spaces, **arguments)["changed"]
        assert changed == (expected.get((section, option)) != value)
        expected[section, option] = value
    parser = configparser.ConfigParser()
    parser.read(scratch)
    found = {(section, option): value for section in parser for option, value in parser[section].items()}
    assert found == {key: value for key, value in expected.items() if value}


@given(st.lists(st.sampled_from(["..", ".", "", "a", "~"]), min_size=1, max_size=5).map("/".join), st.booleans())
def test_a_fetched_file_stays_in_its_folder(src, flat):
    try:
        path = local_path("/logs/", "gpu1", src, flat)
    except BadInput:
        assert ".." in src or src.startswith("~") or os.path.basename(src) in ("", ".")
    else:
        assert ".." not in path.parts
        assert Path("/logs" if flat else "/logs/gpu1") in path.parents
