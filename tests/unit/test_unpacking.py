"""The node's half of unarchive, with the real tar, on archives that Ansible's recordings cannot cover."""

import io
import os
import stat
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterctl.node.modules.task import Failed, Task
from clusterctl.node.modules.transfers.extraction import unpack

pytestmark = pytest.mark.skipif(os.uname().sysname != "Linux", reason="nodes have GNU tar")


def make_tar(path, members):
    """A member is bytes for a file, or text for a link."""
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o666
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def make_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o666 | (stat.S_IFLNK if isinstance(content, str) else stat.S_IFREG)) << 16
            archive.writestr(entry, content)
    return path


def unarchive(archive, **arguments):
    dest = archive.parent / "dest"
    dest.mkdir(exist_ok=True)
    defaults = dict.fromkeys(["incoming", "mode", "owner", "group", "keep_newer"])
    defaults |= {"include": [], "exclude": [], "extra_opts": [], "list_files": True, "validate_certs": True}
    return unpack(
        Task(check=False, diff=False, environment={}), src=str(archive), dest=str(dest), **defaults | arguments
    )


both_kinds = pytest.mark.parametrize("make", [make_tar, make_zip])


@pytest.fixture
def outside(tmp_path):
    """A file beside the destination, which must be left just as it is."""
    file = tmp_path / "outside/file"
    file.parent.mkdir()
    file.write_text("mine")
    before = file.stat(), file.parent.stat().st_mode
    yield file
    assert ((file.stat(), file.parent.stat().st_mode), os.listdir(file.parent)) == (before, ["file"])


@both_kinds
@pytest.mark.parametrize("members", [{"../outside/file": b"x"}, {"link": "../outside", "link/file": b"x"}])
def test_a_member_that_would_leave_the_destination_is_refused(tmp_path, outside, make, members):
    with pytest.raises(Failed):
        unarchive(make(tmp_path / "archive", members), mode="0700")


@both_kinds
def test_an_absolute_member_lands_inside(tmp_path, outside, make):
    unarchive(make(tmp_path / "archive", {str(outside): b"x"}), mode="0700")
    assert Path(f"{tmp_path}/dest{outside}").read_text() == "x"


@both_kinds
def test_links_of_an_earlier_archive_are_not_written_through(tmp_path, outside, make):
    unarchive(make(tmp_path / "first", {"folder": "../outside", "file": str(outside)}), mode="0700")
    with pytest.raises(Failed, match="through a link"):
        unarchive(make(tmp_path / "second", {"folder/new/file": b"x"}))
    unarchive(make(tmp_path / "third", {"file": b"x"}))
    assert (tmp_path / "dest/file").read_text() == "x"


def test_a_hard_link_cannot_reach_outside(tmp_path, outside):
    unarchive(make_tar(tmp_path / "first", {"folder": "../outside"}))
    with tarfile.open(tmp_path / "second", "w") as archive:
        entry = tarfile.TarInfo("hard")
        entry.type, entry.linkname = tarfile.LNKTYPE, "folder/file"
        archive.addfile(entry)
    with pytest.raises(Failed, match="through a link"):
        unarchive(tmp_path / "second", mode="0700")


@both_kinds
@pytest.mark.parametrize("option", ["-P", "-vC..", "--directory=..", "--absolute-names"])
def test_options_that_lead_elsewhere_are_refused(tmp_path, make, option):
    with pytest.raises(Failed, match="extra_opts"):
        unarchive(make(tmp_path / "archive", {"file": b"x"}), extra_opts=[option])


@both_kinds
def test_other_content_of_the_same_size_and_time_is_noticed(tmp_path, make):
    changes = [unarchive(make(tmp_path / "archive", {"file": content}))["changed"] for content in (b"1", b"1", b"2")]
    assert (changes, (tmp_path / "dest/file").read_text()) == ([True, False, True], "2")


@pytest.mark.parametrize(
    "options", [["--no-same-permissions"], ["--touch"], ["--strip-components", "1"], ["--transform=s/a/b/"]]
)
def test_what_an_option_of_tar_does_is_not_a_difference(tmp_path, options):
    archive = make_tar(tmp_path / "archive", {"top": b"x", "a/file": b"x"})
    assert [unarchive(archive, extra_opts=options)["changed"] for _ in range(2)] == [True, False]


@both_kinds
def test_a_newer_file_that_is_kept_is_not_a_change(tmp_path, make):
    archive = make(tmp_path / "archive", {"file": b"x"})
    unarchive(archive)
    (tmp_path / "dest/file").write_text("newer")
    assert not unarchive(archive, keep_newer=True)["changed"]


def test_a_damaged_zip_file_leaves_no_half_of_a_member(tmp_path):
    archive = make_zip(tmp_path / "archive", {"file": b"content"})
    archive.write_bytes(archive.read_bytes().replace(b"content", b"damaged"))
    with pytest.raises(Failed, match="cannot read the zip file"):
        unarchive(archive)
    assert not os.listdir(tmp_path / "dest")


@settings(max_examples=25)
@given(st.sets(st.text('a -:>"\\\n\té?', min_size=1, max_size=8), min_size=1, max_size=4))
def test_any_name_is_read_back_from_tars_listing(names):
    with tempfile.TemporaryDirectory() as folder:
        archive = make_tar(Path(folder, "archive"), dict.fromkeys(names, b"x"))
        assert set(unarchive(archive, mode="0600")["files"]) == set(os.listdir(f"{folder}/dest")) == names
        assert not unarchive(archive, mode="0600")["changed"]
