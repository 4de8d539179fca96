"""Whole transfers within this process, on disks that hang, refuse or change."""

import asyncio
import contextlib
import errno
import fcntl
import os
import stat
import tempfile
from pathlib import Path

import pytest

from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.node.transfer import partials, receive_calls, source
from clusterctl.node.transfer.model import BLOCK_BYTES
from clusterctl.transfer import code_sync, ends
from clusterctl.transfer.ends import Target, TransferListener, call_here
from clusterctl.transfer.engine import BLOCKS_IN_MEMORY, Engine, keeping_alive
from clusterctl.transfer.listing import tree_source
from clusterctl.transfer.push import choose_writers
from clusterctl.transfer.snapshot import take_snapshot

NOBODY = 65534
LARGE = b"x" * (BLOCK_BYTES + 1)


def write(path, data=b"data"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


async def transfer(root, tops=("to",), calls=(), call_source=call_here, memory=None, by_checksum=False):
    """From `root`/from."""
    targets = [Target(f"n{number}", call) for number, call in enumerate(calls or [call_here] * len(tops))]
    async with keeping_alive(targets):
        for target, top in zip(targets, tops, strict=True):
            await target.ask(receive_calls.begin, str(root), top, by_checksum, False)
        await choose_writers(targets, (root / "from").stat().st_mode, call_here)
        origin = tree_source(call_source, str(root / "from"), [], [])
        writers = [target for target in targets if not target.receipt.written_by]
        await Engine(origin, writers, TransferListener(), memory or asyncio.Semaphore(BLOCKS_IN_MEMORY)).run()
    return targets


def send(root, *arguments, **keys):
    return asyncio.run(asyncio.wait_for(transfer(root, *arguments, **keys), 30))


def hanging_at(step, reached=None):
    async def call(function, *arguments):
        if function is step:
            if reached:
                reached.set()
            await asyncio.Event().wait()
        return await call_here(function, *arguments)

    return call


@contextlib.contextmanager
def without_root():
    """Gives a folder, and lets no mode be ignored."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as undoing:
        if os.geteuid() == 0:
            send(write(Path(folder, "warm/from/file")).parents[1])  # What Python imports late may be unreadable then.
            os.chown(folder, NOBODY, -1)
            os.setresuid(NOBODY, NOBODY, 0)
            undoing.callback(os.setresuid, 0, 0, 0)
        yield Path(folder)


@pytest.mark.parametrize("text", ["{root}/deep/to/x", "../deep/to/x", "{root}/alias"])
def test_a_link_does_not_replace_the_file_that_it_points_to(tmp_path, text):
    only_copy = write(tmp_path / "deep/to/x")
    write(tmp_path / "from/other")
    (tmp_path / "alias").symlink_to(only_copy)
    (tmp_path / "from/x").symlink_to(text.format(root=tmp_path))
    [target] = send(tmp_path, ["deep/to"])
    assert "the very file" in target.troubles.error().problem
    assert only_copy.read_bytes() == (tmp_path / "deep/to/other").read_bytes()


def test_a_folder_that_is_renamed_during_the_walk_is_a_trouble(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "PAGE_ENTRIES", 3)
    for name in "ab":
        write(tmp_path / "saving" / name)
    source.next_page("renamed", str(tmp_path), [], [])
    (tmp_path / "saving").rename(tmp_path / "saved")
    assert "was moved or removed" in source.next_page("renamed", str(tmp_path), [], [])["troubles"][0][0]


@pytest.mark.parametrize("step", [receive_calls.claim, receive_calls.finish, receive_calls.end_page])
def test_a_hung_node_fails_and_the_other_finishes(tmp_path, monkeypatch, step):
    monkeypatch.setattr(ends, "_STUCK_SECONDS", 2)
    write(tmp_path / "from/large", LARGE)
    hung, healthy = send(tmp_path, ["hung", "to"], [hanging_at(step), call_here])
    assert "took over" in hung.failure.problem and not healthy.failure
    assert (tmp_path / "to/large").read_bytes() == LARGE


@pytest.mark.parametrize("step", [source.next_page, source.read])
def test_a_hung_source_fails(tmp_path, monkeypatch, step):
    monkeypatch.setattr(ends, "_STUCK_SECONDS", 2)
    write(tmp_path / "from/file")
    with pytest.raises(NodeError, match="took over"):
        send(tmp_path, call_source=hanging_at(step))


def test_a_hung_source_leaves_memory_for_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr("clusterctl.transfer.batches.MAX_BATCH_FILES", 1)
    for number in range(4 * BLOCKS_IN_MEMORY):
        write(tmp_path / f"from/{number}")

    async def both():
        memory, reached = asyncio.Semaphore(2 * BLOCKS_IN_MEMORY), asyncio.Event()
        hung = asyncio.create_task(transfer(tmp_path, ["hung"], (), hanging_at(source.digests, reached), memory))
        await reached.wait()
        await transfer(tmp_path, memory=memory)
        hung.cancel()

    asyncio.run(asyncio.wait_for(both(), 30))
    assert len(os.listdir(tmp_path / "to")) == 4 * BLOCKS_IN_MEMORY


def test_a_whole_second_is_not_the_same_time_where_fractions_are_kept(tmp_path):
    os.utime(write(tmp_path / "from/x", b"new"), (5, 5.5))
    os.utime(write(tmp_path / "to/x", b"old"), (5, 5))
    send(tmp_path)
    assert (tmp_path / "to/x").read_bytes() == b"new"


def test_nothing_is_left_where_there_are_no_locks(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    write(tmp_path / "from/large", LARGE)
    send(tmp_path)
    assert os.listdir(tmp_path / "to") == ["large"]


def test_what_dead_transfers_left_is_removed(tmp_path):
    write(tmp_path / "from/large", LARGE)
    (tmp_path / "to").mkdir()
    folder = os.open(tmp_path / "to", os.O_RDONLY)
    for file in [partials.take(folder, "large")[0] for _ in range(3)] + [folder]:
        os.close(file)
    assert len(os.listdir(tmp_path / "to")) == 3
    send(tmp_path)
    assert os.listdir(tmp_path / "to") == ["large"]


def test_a_read_only_top_is_found_to_be_shared_each_time():
    with without_root() as root:
        write(root / "from/x").parent.chmod(0o555)
        for _ in range(2):
            assert sum(bool(target.receipt.written_by) for target in send(root, ["to"] * 3)) == 2
            assert (os.listdir(root / "to"), mode_of(root / "to")) == (["x"], 0o555)


def test_equal_contents_keep_their_set_id_bit_and_spare_their_other_names(tmp_path):
    for name in ("tool", "linked"):
        write(tmp_path / "from" / name).chmod(0o755)
    write(tmp_path / "to/tool").chmod(0o4755)
    write(tmp_path / "outside").chmod(0o600)
    os.link(tmp_path / "outside", tmp_path / "to/linked")
    send(tmp_path, by_checksum=True)
    assert [mode_of(tmp_path / name) for name in ("to/tool", "to/linked", "outside")] == [0o4755, 0o755, 0o600]


@pytest.mark.root
def test_a_folder_that_is_not_ours_stops_nothing_else():
    with without_root() as root:
        for name in ("theirs/new", "theirs/old", "theirs/sub/x", "a", "z"):
            write(root / "from" / name, LARGE if name == "theirs/old" else b"new")
        write(root / "to/theirs/old", b"old")
        os.seteuid(0)
        os.chown(root / "to/theirs", 0, 0)
        os.seteuid(NOBODY)
        [target] = send(root)
        assert (target.failure, target.troubles.count) == (None, 3)
        assert (sorted(os.listdir(root / "to")), os.listdir(root / "to/theirs")) == (["a", "theirs", "z"], ["old"])


def test_code_that_is_deleted_after_the_snapshot_is_named(tmp_path):
    file = write(tmp_path / "train.py")
    snapshot = take_snapshot(tmp_path)
    file.unlink()

    async def first_page():
        return await anext(code_sync._by_digest(snapshot, list(snapshot.sources)).pages())

    with pytest.raises(ClusterctlError, match=r"train\.py was moved or removed"):
        asyncio.run(first_page())
