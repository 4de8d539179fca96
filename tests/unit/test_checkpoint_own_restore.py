"""`restore: own`: what each node gets, what moves, when all parts come instead, and that the next loss is survived."""

import errno
import itertools
import json
import random
import shutil

import pytest

from checkpoint_ring import SteppedRing, tree
from clusterctl.node import file_stream
from clusterctl.node.run.checkpoints.replicate import part_copy
from clusterctl.node.run.programs import restore


@pytest.fixture
def rings(tmp_path, monkeypatch):
    made = []

    def make(*workers, everywhere=(), inherit=lambda node: None, **options):
        made.append(ring := SteppedRing(tmp_path, monkeypatch, everywhere=everywhere, scan=0.5, **options))
        for node in workers:
            ring.join(node, inherit=inherit(node))
        ring.begin(*workers)
        return ring

    yield make
    for each in made:
        each.close()


@pytest.fixture
def sent(monkeypatch):
    """The path of each file that goes from one node to another."""
    paths, send = [], file_stream.send
    monkeypatch.setattr(file_stream, "send", lambda *given: paths.append(given[2]) or send(*given))
    return paths


def shards(step, *node_ranks):
    return {f"step{step}/rank{node_rank}.pt": f"{step} {node_rank}".encode() for node_rank in node_ranks}


def save(ring, *steps, first_also=None, writers=None):
    for step in steps:
        for node_rank, node in enumerate(ring.workers[:writers]):
            files = shards(step, node_rank) | ({} if node_rank else first_also or {})
            for path, content in files.items():
                ring.write(node, path.replace("STEP", str(step)), content.replace(b"STEP", b"%d" % step))
        ring.wait(6)
    assert ring.ledger["safe"] == f"step{steps[-1]}"


def take_steps(ring):
    for step in (1, 2):
        ring.checkpoint_managers[ring.workers[0]].note_step(step)
    ring.wait(1)


def replace(ring, lost, spare):
    ring.end(lost=[lost])
    ring.join(spare)
    ring.begin(*(spare if node == lost else node for node in ring.workers))


def test_a_killed_rank_moves_nothing_and_a_lost_node_one_part(rings, sent):
    ring = rings(*"abcd")
    save(ring, 1, 2)
    sent.clear()
    ring.end()
    ring.begin(*"abcd")
    take_steps(ring)
    assert sent == []
    assert [tree(ring.folder(node)) for node in "abcd"] == [shards(1, at) | shards(2, at) for at in range(4)]

    ring.end(lost=["c"])
    ring.join("spare")
    ring.next_attempt(["a", "b", "spare", "d"])
    assert sent == ["step2/rank2.pt"] and tree(ring.folder("spare")) == shards(2, 2)
    assert not list(ring.root.rglob("*.set-aside"))


def test_only_the_copy_that_was_lost_is_made_again(rings, sent):
    ring = rings(*"abcd")
    save(ring, 1, 2)
    sent.clear()
    replace(ring, "c", "spare")
    ring.wait(1)
    assert sent == ["step2/rank2.pt", "step2/rank1.pt"]
    assert ring.ledger["safe"] is None


@pytest.mark.parametrize("writers", [3, 1])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_every_node_can_be_lost_in_turn_with_no_save_between(rings, order, writers):
    ring = rings(*"abc")
    save(ring, 1, 2, writers=writers)
    for node_rank in order:
        replace(ring, ring.workers[node_rank], f"spare{node_rank}")
        ring.wait(1)
    assert [tree(ring.folder(node)) for node in ring.workers] == [
        shards(2, at) if at < writers else {} for at in range(3)
    ]


def test_all_get_the_pointer_and_what_everywhere_matches_and_nobody_offers_that_as_a_part(rings, sent):
    ring = rings(*"abcd", everywhere=["*.json", "!private.json", "tokenizer/"])
    common = {"stepSTEP/index.json": b"STEP", "stepSTEP/tokenizer/a/b.model": b"words", "latest": b"stepSTEP"}
    save(ring, 1, 2, first_also=common | {"stepSTEP/private.json": b"{}"})
    replace(ring, "c", "spare")
    expected = {"step2/index.json": b"2", "step2/tokenizer/a/b.model": b"words", "latest": b"step2"}
    assert tree(ring.folder("spare")) == shards(2, 2) | expected
    assert tree(ring.folder("d")) == shards(1, 3) | shards(2, 3) | expected
    take_steps(ring)
    assert sorted(path.name[:3] for path in ring.folder("spare").parent.glob("*vault*/parts/1_*")) == ["1_1", "1_2"]
    sent.clear()
    ring.end()
    ring.begin(*ring.workers)
    assert sent == []


def test_a_file_that_every_node_writes_is_not_fetched_although_everywhere_matches(rings, sent):
    ring = rings(*"abc", everywhere=["state.pt"])
    for step in (1, 2):
        for node in "abc":
            ring.write(node, f"step{step}/state.pt", f"{step} {node}")
        ring.wait(6)
    sent.clear()
    ring.end()
    ring.begin(*"abc")
    assert sent == [] and [tree(ring.folder(node))["step2/state.pt"] for node in "abc"] == [b"2 a", b"2 b", b"2 c"]


def test_on_another_number_of_nodes_every_node_gets_all_parts(rings, capsys):
    ring = rings(*"abc")
    save(ring, 1, 2)
    ring.end(lost=["b"])
    ring.begin("a", "c")
    assert all(shards(2, 0, 1, 2).items() <= tree(ring.folder(node)).items() for node in "ac")
    assert "every node gets all parts" in capsys.readouterr().out


@pytest.mark.parametrize(
    "way", ["in the ranks", "in a step", "after a step", "by a lost node", "by a power cut", "node_lost", "stopped"]
)
def test_all_parts_come_after_an_attempt_that_failed_with_no_progress_and_no_other_reason(rings, capsys, way):
    ring = rings(*"abc")
    save(ring, 1, 2)
    ring.end()
    if way == "in a step":
        ring.next_attempt("abc")
    else:
        ring.begin(*"abc")
    if way == "after a step":
        take_steps(ring)
    if way == "by a power cut":
        ring.checkpoint_managers.pop("b")._server.close()
        ring.join("b")
    ring.end(lost=["b"] if way == "by a lost node" else [])
    if way == "by a lost node":
        ring.join("b")
    history = [{"attempt": 2, "kind": way if way in ("node_lost", "stopped") else "exit"}]
    (ring.root / "status.json").write_text(json.dumps({"format": 2, "run": {"history": history}}))
    ring.begin(*"abc")
    falls_back = way in ("in the ranks", "in a step")
    assert tree(ring.folder("c")) == shards(1, 2) | (shards(2, 0, 1, 2) if falls_back else shards(2, 2))
    assert ("Attempt 2 made no progress" in capsys.readouterr().out) == falls_back
    # The others' files stay for as long as that checkpoint is the one to resume from.
    before = tree(ring.folder("c"))
    ring.end()
    ring.begin(*"abc")
    assert before.items() <= tree(ring.folder("c")).items()


@pytest.mark.parametrize("failing", [1, 5, 7])
def test_a_link_that_is_down_for_a_moment_does_not_fail_a_restore(rings, monkeypatch, failing):
    ring = rings(*"abc")
    save(ring, 1, 2)
    ring.failure_timeout, calls, connect = 5, itertools.count(1), part_copy.connect

    def flaky(*arguments):
        if next(calls) == failing:
            raise OSError(errno.EHOSTUNREACH, "No route to host")
        return connect(*arguments)

    monkeypatch.setattr(part_copy, "connect", flaky)
    monkeypatch.setattr(restore, "_REDIAL_SECONDS", 0)
    replace(ring, "b", "spare")
    assert tree(ring.folder("spare")) == shards(2, 1) and next(calls) > failing


def test_a_node_with_no_room_for_all_parts_still_gets_its_own(rings, monkeypatch, capsys):
    ring = rings(*"abc")
    save(ring, 1, 2)
    ring.end()
    ring.begin(*"abc")
    ring.end()
    monkeypatch.setattr(restore, "has_room", lambda path, needed: False)
    ring.begin(*"abc")
    assert tree(ring.folder("c")) == shards(1, 2) | shards(2, 2) and "no room for all parts" in capsys.readouterr().out


def test_a_new_run_gets_its_own_parts_and_outlives_the_old_runs_files(rings):
    old = rings(*"abc")
    save(old, 1, 2)
    old.end()
    old.close()
    inherit = {"run": "run", "is_shared": False, "node_count": 3, "has_succeeded": False}
    new = rings(*"cab", run="next", inherit=lambda node: inherit | {"folder": str(old.folder(node)), "node_rank": 0})
    assert [tree(new.folder(node)) for node in "cab"] == [shards(2, at) for at in range(3)]
    new.wait(1)
    for node in "abc":
        shutil.rmtree(old.folder(node).parent)
    replace(new, "a", "spare")
    assert tree(new.folder("spare")) == shards(2, 1)


def test_what_was_saved_on_shared_storage_comes_whole_to_each_node_of_a_new_run(rings, capsys):
    old = rings(*"ab", is_shared=True)
    save(old, 1, 2)
    old.end()
    old.close()
    inherit = {"run": "run", "is_shared": True, "node_count": 2, "has_succeeded": False, "node_rank": 0}
    new = rings(*"ab", run="next", inherit=lambda node: inherit | {"folder": str(old.folder(node))})
    assert [tree(new.folder(node)) for node in "ab"] == [shards(2, 0, 1)] * 2
    assert "every node gets all parts" in capsys.readouterr().out
    new.wait(1)
    replace(new, "b", "spare")
    assert shards(2, 1).items() <= tree(new.folder("spare")).items()


def test_many_small_pieces_are_linked_into_place_and_a_note_beside_them_is_copied(rings):
    ring = rings(*"ab")
    pieces = {f"stepSTEP/weights/{number}.0": b"STEP" for number in range(100)}
    save(ring, 1, 2, first_also=pieces | {"stepSTEP/notes.json": b"STEP"})
    replace(ring, "a", "spare")
    folder = ring.folder("spare") / "step2"
    assert set(tree(folder / "weights").values()) == {b"2"}
    assert [path.stat().st_nlink for path in (folder / "weights").iterdir()] == [2] * 100
    assert (folder / "notes.json").stat().st_nlink == 1


@pytest.mark.parametrize("seed", range(6))
def test_whatever_fails_each_rank_resumes_from_the_last_save(rings, seed):
    chance, step = random.Random(seed), 2
    ring = rings(*"abcd"[: chance.randint(2, 4)])
    save(ring, 1, 2)
    for fault in range(5):
        if chance.random() < 0.4:
            save(ring, step := step + 1)
        elif chance.random() < 0.5:
            take_steps(ring)
        ring.write(chance.choice(ring.workers), f"step{step + 1}/rank0.pt", "cut short")
        workers, lost = list(ring.workers), chance.sample(ring.workers, chance.choice([0, 1, 1]))
        ring.end(lost=lost)
        for node in lost:
            ring.join(f"spare{fault}")
            workers[workers.index(node)] = f"spare{fault}"
        if chance.random() < 0.3:
            chance.shuffle(workers)
        ring.begin(*workers)
        ring.wait(1)
        for node_rank, node in enumerate(workers):
            found = tree(ring.folder(node))
            assert shards(step, node_rank).items() <= found.items() and f"step{step + 1}/rank0.pt" not in found
