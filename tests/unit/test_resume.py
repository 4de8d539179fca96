"""The decisions about a run's files, and copies that cannot be whole."""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import venv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node import blobs, trees
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.programs import upload_links
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.record.migration import load_record
from clusterctl.node.run.workdir import outputs, results
from clusterctl.node.run.workdir.inherited_files import superseded
from clusterctl.node.run.workdir.produced import Produced, note_beside
from clusterctl.node.transfer import receive_calls, source
from clusterctl.node.transfer.destination import Destination
from clusterctl.node.transfer.tree import Tree
from clusterctl.transfer.ends import Target, call_here
from clusterctl.transfer.engine import keeping_alive
from clusterctl.transfer.push import choose_writers
from harness import FIXTURES

PATHS = st.sampled_from(["state.json", "train.py", "ckpt/1", "ckpt/2", "src/a.py", "src/cache", "data/x"])
TREES = st.dictionaries(PATHS, st.sampled_from("ab"))


def entries(files):
    return [{"path": path, "mode": 0o644, "digest": digest} for path, digest in files.items()]


@given(TREES, TREES, TREES)
def test_what_a_run_wrote_is_never_replaced_or_joined_by_anything_but_code(first, left, now):
    made = {path for path in left if left[path] != first.get(path)}
    lost = {each["path"] for each in superseded(entries(now), {e["path"]: e for e in entries(first)}, left, made)}
    start = left | {path: digest for path, digest in now.items() if path not in lost}
    assert all(start[path] == left[path] for path in made if not path.endswith(".py"))
    assert "train.py" not in lost and not lost & (left.keys() - made)
    if any(path.startswith("ckpt/") for path in made):
        assert {path for path in start.keys() - left.keys() if path.startswith("ckpt/")} == set()


PLACES = ["top/a", "top/sub/b", "top/sub/c", "out/d", "out/e"]


@given(st.dictionaries(st.sampled_from(PLACES), st.tuples(st.sampled_from([*PLACES, "out", "top/sub"]), st.booleans())))
def test_every_link_that_works_still_does_in_a_copy_without_the_original(tmp_path_factory, links):
    root = tmp_path_factory.mktemp("links")
    for name in PLACES:
        (path := root / "old" / name).parent.mkdir(parents=True, exist_ok=True)
        target, is_absolute = links.get(name, (None, None))
        if target:
            path.symlink_to(
                root / "old" / target if is_absolute else os.path.relpath(root / "old" / target, path.parent)
            )
        else:
            path.write_text(name)

    def seen(top):
        return {str(path.relative_to(top)): path.read_text() for n in (1, 2, 3) for path in under(top, n)}

    def under(folder, depth):
        inside = list(folder.iterdir()) if os.path.isdir(folder) else []
        return filter(os.path.isfile, inside) if depth == 1 else (p for each in inside for p in under(each, depth - 1))

    expected = seen(root / "old/top")
    trees.copy(trees.walk(str(root / "old/top")), str(root / "copy"))
    shutil.rmtree(root / "old")
    assert seen(root / "copy") == expected


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def record_for(tmp_path, workdir):
    record = shutil.copytree(FIXTURES / "format-1/slurm/stored-e4zdv3/nodes/node2", tmp_path / "record")
    spec = load_record(record / "spec.json")
    spec["plan"] |= {"workdir": str(workdir), "outputs": ["model"]}
    (record / "spec.json").write_text(json.dumps(spec))
    (workdir / "model").mkdir(parents=True)
    return str(record)


@pytest.mark.root
def test_a_result_that_has_no_room_is_refused_and_leaves_no_part(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        record = record_for(tmp_path, disk / "run")
        (disk / "run/model/weights").write_bytes(b"x" * 700_000)
        with pytest.raises(Refusal, match=r"cannot keep the result of attempt 1 in .* MiB are free"):
            results.keep(record, [1], "token")
        assert os.listdir(disk) == ["run"]


def test_a_result_is_kept_though_nothing_can_be_put_beside_it(tmp_path, monkeypatch):
    record = record_for(tmp_path, tmp_path / "home/me")
    (tmp_path / "home/me/model/weights").write_text("trained")
    monkeypatch.setattr(results, "state_dir", lambda: tmp_path / "state")
    # Root may write anywhere.
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != tmp_path / "home")
    [kept] = results.keep(record, [1], "token")
    assert kept.startswith(f"{tmp_path}/state/results/") and Path(kept, "model/weights").read_text() == "trained"
    assert note_beside(tmp_path / "home/me", "collected", "/work") == Path("/work/.clusterctl-collected-me")


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_link_is_put_back_after_an_upload_only_in_place_of_an_unchanged_copy(tmp_path, is_changed):
    run = Produced(RunFolder(Path(record_for(tmp_path, tmp_path / "run"))))
    (tmp_path / "run/model/weights").write_text("trained")
    (latest := tmp_path / "run/latest").symlink_to("model")
    os.utime(latest, (run.spec["created"] + 1,) * 2, follow_symlinks=False)
    upload_links.replace(run, str(latest))
    assert not latest.is_symlink()
    if is_changed:
        (latest / "more").touch()
    upload_links.put_back(*(tmp_path / "run").glob(".clusterctl-links-*"))
    assert latest.is_symlink() != is_changed and (latest / "weights").read_text() == "trained"
    assert sorted(os.listdir(tmp_path / "run")) == ["latest", "model"]


def test_a_virtual_environments_python_stays_a_link_in_a_copy(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    entries = source.next_page("venv", str(tmp_path / "env"), [], [], follows=True)["entries"]
    links = {entry["path"]: entry["link"] for entry in entries}
    assert links["bin/python3"] == os.readlink(tmp_path / "env/bin/python3")


def test_an_output_that_gains_a_file_during_the_fetch_does_not_count_as_fetched(tmp_path):
    record = record_for(tmp_path, tmp_path / "run")
    [output] = outputs.survey(record)["outputs"]
    (tmp_path / "run/model/last_shard").touch()
    with pytest.raises(Refusal, match="changed while it was being fetched"):
        outputs.note_fetched(record, {output["location"]: output["signature"]})
    assert not outputs.survey(record)["outputs"][0]["is_fetched"]


def test_the_cache_keeps_what_a_launch_has_been_told_that_it_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "state_dir", lambda: tmp_path)
    blobs._claim.cache_clear()
    for digest in ("used", "claimed", "unused"):
        Path(blobs.location(), digest).touch()
    blobs.missing(["claimed"])
    blobs.sweep({"used"})
    assert sorted(os.listdir(blobs.location())) == ["claimed", "used"]
    blobs.release()
    blobs.sweep({"used"})
    assert os.listdir(blobs.location()) == ["used"]


@pytest.mark.root
def test_nobody_writes_for_a_node_that_has_a_disk_mounted_below_the_destination(tmp_path):
    async def writers():
        targets = [Target(name, call_here) for name in ("a", "b")]
        async with keeping_alive(targets):
            for target in targets:
                await target.ask(receive_calls.begin, str(tmp_path), "to", False, False)
            await choose_writers(targets, tmp_path.stat().st_mode, call_here)
        return sum(not target.receipt.written_by for target in targets)

    assert asyncio.run(writers()) == 1
    with small_disk(tmp_path / "to/scratch"):
        assert asyncio.run(writers()) == 2


def test_names_that_a_disk_cannot_tell_apart_do_not_overwrite_each_other(tmp_path):
    (tmp_path / "from").mkdir()
    for name in ("Model.pt", "model.pt"):
        (tmp_path / "from" / name).touch()
    receiver = Destination(Tree(str(tmp_path), "to"), by_checksum=False, is_dry=False)
    receiver.ignores_case = True
    verdicts = receiver.compare(source.next_page("case", str(tmp_path / "from"), [], [])["entries"])
    [(problem, _)] = receiver.end_page()["troubles"]
    assert sum(map(bool, verdicts)) == 1 and "on a disk that ignores case" in problem
