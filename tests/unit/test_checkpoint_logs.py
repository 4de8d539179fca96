"""What a trainer writes beside its saves costs it no checkpoint, and stays where it is."""

import os

import pytest

from checkpoint_ring import SteppedRing, tree
from clusterctl.node.run.checkpoints.detect.writes import Writes
from clusterctl.node.run.checkpoints.listing import Listing


@pytest.fixture
def ring(tmp_path, monkeypatch):
    ring = SteppedRing(tmp_path, monkeypatch, scan=0.25)
    ring.join("a", "b", "spare")
    ring.begin("a", "b")
    yield ring
    ring.close()


def train(ring, steps, log):
    """Every rank adds to its log at each step, and rank 0 alone saves, at each tenth."""
    for step in steps:
        ring.wait(0.6)
        for rank, node in enumerate(ring.workers):
            ring.write(node, log.format(rank), f"{step}\n", "ab")
        if step % 10 == 0:
            ring.write(ring.workers[0], "last.pt", str(step))
            ring.checkpoint_managers[ring.workers[0]].note_saved(ring.clock.now)
    ring.wait(0.3)


@pytest.mark.parametrize("saved", [10, 20])
def test_a_log_that_names_its_rank_is_no_shard_to_be_waited_for(ring, saved):
    train(ring, range(1, saved + (9 if saved == 10 else 4)), "log_rank{}.txt")
    assert ring.ledger["safe"] == "last.pt"
    ring.end(lost=["a"])
    ring.begin("spare", "b")
    assert tree(ring.folder("spare"))["last.pt"] == str(saved).encode()


def test_a_node_that_saves_nothing_keeps_the_logs_of_all_its_attempts(ring):
    for attempt in (1, 2):
        train(ring, range(attempt * 10 - 9, attempt * 10 + 9), f"runs/events.out.tfevents.{attempt}.{{}}")
        ring.end()
        ring.begin("a", "b")
    assert {"runs/events.out.tfevents.1.1", "runs/events.out.tfevents.2.1"} <= tree(ring.folder("b")).keys()


def test_a_link_to_a_pipe_does_not_hang_a_scan(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    listing = Listing(tmp_path)
    writes = Writes(listing, 1, is_shared=False)
    (tmp_path / "console").symlink_to("pipe")
    assert [each.path for each in writes.read(*listing.scan(), 1.0, 0.0).writes] == ["console"]
