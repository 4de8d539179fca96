"""What is called safe, and what a restore puts in place, has been synced along with the folders that lead to it."""

import os

import pytest

from checkpoint_ring import SteppedRing
from clusterctl.node.run.checkpoints import disk


@pytest.fixture
def ring(tmp_path, monkeypatch):
    """Its `synced` has the names that each inode had in it, or its size, when it was last synced."""
    ring = SteppedRing(tmp_path, monkeypatch, everywhere=())
    ring.synced = {}

    def fsync(descriptor):
        ring.synced[os.fstat(descriptor).st_ino] = content_of(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    ring.join("a", "b")
    ring.begin("a", "b")
    for step in (1, 2):
        for node_rank, node in enumerate("ab"):
            ring.write(node, f"step{step}/model/rank{node_rank}.pt", bytes(1_100_000))
            ring.write(node, f"step{step}/rank{node_rank}.json", "small")
        ring.wait(6)
    assert ring.ledger["safe"] == "step2"
    yield ring
    ring.close()


def content_of(place):
    return set(os.listdir(place)) if os.path.isdir(place) else os.stat(place).st_size


def is_synced(ring, file):
    return ring.synced.get(file.stat().st_ino) == content_of(file)


def test_both_copies_of_a_safe_checkpoint_would_outlive_a_power_cut(ring):
    for node in "ab":
        parts = {path.parents[1] for path in (ring.root / node).glob("run/.clusterctl-vault-*/parts/*/files/step2")}
        files = [path for part in parts for path in part.rglob("*") if path.is_file()]
        assert len(parts) == 2 and len(files) == 6
        for file in (*files, *ring.folder(node).glob("step2/**/rank*")):
            assert is_synced(ring, file), file
            for step in (each for each in (file, *file.parents) if ring.root in each.parents):
                assert step.name in ring.synced.get(step.parent.stat().st_ino, ()), step


def test_a_restored_file_is_synced_before_it_gets_its_name(ring, monkeypatch):
    ring.end(lost=["b"])
    ring.join("spare")
    placed, replace = {}, os.replace

    def checked_replace(source, target):
        if ring.folder("spare") in getattr(target, "parents", ()):
            placed.update({each.name: is_synced(ring, each) for each in source.rglob("rank*")})
        replace(source, target)

    monkeypatch.setattr(os, "replace", checked_replace)
    ring.begin("a", "spare")
    assert placed == {"rank1.pt": True, "rank1.json": True}


@pytest.mark.parametrize("can_sync_filesystem", [True, False])
def test_many_files_take_one_sync_of_their_filesystem_where_that_works(tmp_path, monkeypatch, can_sync_filesystem):
    files, synced = [str(tmp_path / str(number)) for number in range(100)], []
    monkeypatch.setattr(disk, "sync", synced.append)
    if not can_sync_filesystem:
        monkeypatch.setattr(disk.ctypes, "CDLL", lambda name: object())
    disk.sync_all(files)
    assert synced == [] if can_sync_filesystem else {*files, str(tmp_path)} <= set(synced)
