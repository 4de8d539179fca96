"""A job resumes from exactly what it saved: one way of saving at a time."""

import json
import os
import shutil
import socket
import tarfile
from decimal import Decimal
from pathlib import Path

import pytest

from checkpoint_ring import SteppedRing, tree
from clusterctl.node import network
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints import listing
from clusterctl.node.run.checkpoints.replicate.checkpoint_manager import pause_after


@pytest.fixture
def rings(tmp_path, monkeypatch):
    made = []

    def make(*workers, ranks=1, **options):
        made.append(ring := SteppedRing(tmp_path, monkeypatch, **options))
        if workers:
            ring.join(*workers, "spare")
            ring.begin(*workers, ranks=ranks)
        return ring

    yield make
    for each in made:
        each.close()


def save(ring, files, node="a", then=3.0, says_so=False):
    for name, content in files.items():
        ring.write(node, name, content)
    if says_so:
        ring.checkpoint_managers[node].note_saved(ring.clock.now)
    ring.wait(then)
    return {name: content if isinstance(content, bytes) else content.encode() for name, content in files.items()}


def on_the_spare(ring):
    """What the spare holds once it has taken the place of the first node."""
    ring.end(lost=["a"])
    ring.begin("spare", *ring.workers[1:])
    return tree(ring.folder("spare"))


def in_place(ring, ranks=1):
    ring.end()
    ring.begin(*ring.workers, ranks=ranks)
    return tree(ring.folder("a"))


@pytest.mark.parametrize(
    "names",
    [
        ["model_{:06}.pt", "ema_0.999_{:06}.pt", "ema_0.9999_{:06}.pt"],
        ["last/model.pt", "last/vocab.txt", "last/logs/merges.csv", "last/.metadata"],
        ["step{}/model.pt", "step{}/train.log", "scores_{}.json", "runs/head.pt", "partial_fc.pt", "weights.tmp"],
        ["model_{}.pt", "last_epoch.txt", "latest", "resume_at"],
        ["layer_0.pt", "layer_1.pt", "layer_2.pt"],
        ["gpt_1024.pt", "run_epochs10/optim.pt"],
        ["logs/version_0/checkpoints/step={}.ckpt", "logs/version_0/hparams.yaml"],
    ],
    ids=lambda names: names[1],
)
def test_no_file_is_left_out_or_changed_for_its_name(rings, names):
    ring = rings("a")
    for step in (300, 400, 500):
        saved = save(ring, {name.format(step): str(step // 100) for name in names}, then=8)
    assert ring.ledger["safe"]
    assert on_the_spare(ring) == saved


def test_what_the_user_excludes_is_neither_copied_nor_moved(rings):
    ring = rings("a", exclude=["samples/", "*.png", "!logo.png"])
    saved = save(ring, {"last.pt": "1", "logo.png": "x"}, says_so=True)
    extra = save(ring, {"samples/1.pt": "y", "deep/plot.png": "z"})
    assert in_place(ring) == saved | extra
    assert on_the_spare(ring) == saved


def test_logs_hold_up_no_save_and_are_copied_and_never_cut_back(rings):
    ring = rings("a")
    ring.write("a", "history.json", "")
    with (ring.folder("a") / "history.json").open("ab", buffering=0) as held:
        for tick in range(1, 31):
            held.write(b"h")
            ring.stamp(held.name)
            ring.write("a", "train.log", "t", "ab")
            save(ring, {"progress.json": str(tick)} | ({"last.pt": f"{tick}"} if tick in (10, 20) else {}), then=0.3)
    assert (ring.ledger["safe"], ring.problems) == ("last.pt", "")
    found = in_place(ring)
    assert (found["last.pt"], found["train.log"], found["history.json"]) == (b"20", b"t" * 30, b"h" * 30)
    found = on_the_spare(ring)
    assert sorted(found) == ["history.json", "last.pt", "progress.json", "train.log"]
    assert found["train.log"].startswith(b"t" * 20)


def test_status_names_a_file_that_keeps_the_run_from_being_safe(rings):
    ring = rings("a")
    save(ring, {"last.pt": "1"}, then=0)
    with (ring.folder("a") / "metrics.h5").open("wb") as held:
        ring.stamp(held.name)
        ring.wait(11)
        assert not ring.ledger["safe"]
        assert "metrics.h5 is open for writing" in ring.problems and "checkpoints.exclude" in ring.problems


@pytest.mark.parametrize("lose", [in_place, on_the_spare])
@pytest.mark.parametrize("frozen", [0, 30])
def test_a_model_never_comes_back_with_the_optimizer_of_another_save(rings, lose, frozen):
    ring = rings("a")
    for step in "123":  # The pause between the two is longer than any that a save is otherwise waited for.
        saved = save(ring, {"model.pt": step}, then=6) | save(ring, {"optim.pt": step}, then=0.6)
    assert ring.ledger["safe"] == "model.pt"
    save(ring, {"model.pt": "4"}, then=frozen)
    assert ("optim.pt is missing" in ring.problems) == bool(frozen)
    assert lose(ring) == saved


@pytest.mark.parametrize("name", ["last_rank{}.pt", "model_{}.pt", "state.{}.json"])
@pytest.mark.parametrize("nodes", ["ab", "aa"])
@pytest.mark.parametrize("ahead", ["4", "45"])
def test_the_shards_of_different_saves_are_never_mixed(rings, name, nodes, ahead):
    ring = rings(*sorted(set(nodes)), ranks=nodes.count("a"))
    for step in "123":
        saved = save(ring, {name.format(0): step}, then=0) | save(ring, {name.format(1): step}, nodes[1])
    assert ring.ledger["safe"]
    for step in ahead:
        save(ring, {name.format(0): step}, then=10)
    assert on_the_spare(ring) == saved


def test_a_model_and_an_optimizer_on_different_nodes_are_matched_too(rings):
    ring = rings("a", "b")
    for step in "123":
        saved = save(ring, {"model.pt": step}, then=0) | save(ring, {"optim.pt": step}, "b")
    save(ring, {"model.pt": "4"})
    assert in_place(ring) == saved


def test_what_other_nodes_write_beside_the_saves_holds_up_none(rings):
    ring = rings("a", "b")
    settings = save(ring, {"config.json": "{}"}, "b")
    for step in "1234":
        for tick in range(5):
            save(ring, {"progress.json": f"{step}{tick}"}, "b", then=0.05)
            save(ring, {"progress.json": f"{step}{tick}"}, "a", then=0.05)
        saved = save(ring, {f"step{step}/model.pt": step}, says_so=True)
        assert ring.ledger["safe"] == f"step{step}"
    assert (saved | settings).items() <= on_the_spare(ring).items()


@pytest.mark.parametrize("name", ["last_rank0.pt", "step1/rank0.pt", "model_0.pt"])
@pytest.mark.parametrize(("nodes", "ranks"), [("ab", 1), ("a", 2)])
def test_a_first_save_with_one_shard_is_not_safe_and_is_set_aside(rings, name, nodes, ranks):
    ring = rings(*nodes, ranks=ranks)
    saved = save(ring, {name: "a shard"}, then=30)
    assert not ring.ledger["safe"]
    assert in_place(ring, ranks) == {}
    assert tree(ring.folder("a").with_name("ckpt.set-aside") / "attempt-1") == saved


def test_settings_that_were_written_before_a_first_save_that_is_cut_short_stay(rings):
    ring = rings("a", "b")
    settings = save(ring, {"config.json": "{}"}, says_so=True)
    save(ring, {"step1/rank0.pt": "1"}, then=10)
    assert not ring.ledger["safe"]
    assert in_place(ring) == settings


@pytest.mark.parametrize("name", ["model_{}.pt", "checkpoint-{}/model.pt", "net_{}.pth"])
def test_epochs_that_could_be_ranks_are_still_told_apart(rings, name):
    ring = rings("a", ranks=8)
    for epoch in (1, 2, 3):
        saved = save(ring, {name.format(epoch): "whole"}, then=5)
    assert ring.ledger["safe"] == name.format(3).partition("/")[0]
    save(ring, {name.format(4): ""}, then=5)
    found = in_place(ring, ranks=8)
    assert saved.items() <= found.items() and sorted(found) == [name.format(epoch) for epoch in (1, 2, 3)]


def test_a_first_save_is_whole_only_once_the_steps_go_on(rings):
    ring = rings("a")
    for step in (1, 2):
        ring.checkpoint_managers["a"].note_step(step)
    save(ring, {"step2/model.pt": "2"}, then=30)
    assert not ring.ledger["newest"] and "no further step" in ring.problems
    ring.checkpoint_managers["a"].note_step(3)
    ring.wait(1)
    assert (ring.ledger["safe"], ring.problems) == ("step2", "")


def test_a_save_that_is_written_in_the_middle_of_a_scan_keeps_its_pointer(rings, monkeypatch):
    ring, entries = rings("a"), listing._entries
    for step in ("step1", "step2"):
        save(ring, {f"{step}/model.pt": step, "latest": step})

    def list_and_save(folder):
        found = entries(folder)
        monkeypatch.setattr(listing, "_entries", entries)
        ring.write("a", "step3/model.pt", "step3")
        ring.write("a", "latest", "step3")
        return found

    monkeypatch.setattr(listing, "_entries", list_and_save)
    ring.wait(3)
    assert ring.ledger["safe"] == "step3"


def test_a_pointer_with_the_same_time_as_a_save_is_of_that_save(rings):
    ring = rings("a")
    save(ring, {"step1/model.pt": "1"}, then=0.3)
    save(ring, {"latest": "step1", "step2/model.pt": "2"}, then=0)
    ring.write("a", "latest", "step2")
    os.utime(ring.folder("a") / "step2/model.pt", ns=(ring.clock.time_ns(),) * 2)  # The kernel's clock is coarse.
    ring.wait(3)
    assert ring.ledger["safe"] == "step2"


def test_silence_never_shows_that_a_first_save_is_whole(rings):
    ring = rings("a")
    half = save(ring, {"model.pt": "1"}, then=60)
    assert not ring.ledger["newest"] and "nor that they have saved" in ring.problems
    with pytest.raises(Refusal, match="may have been cut short"):
        in_place(ring)
    assert tree(ring.folder("a")) == half


@pytest.mark.parametrize("evidence", ["steps", "word", "pointer"])
def test_what_one_node_knows_confirms_the_first_save_of_another(rings, evidence):
    ring = rings("a", "b")
    for node, rank in ("a0", "b1"):
        save(ring, {f"step1/rank{rank}.pt": "1"}, node, then=0)
    ring.wait(10)
    assert not ring.ledger["newest"]
    for step in (1, 2) if evidence == "steps" else ():
        ring.checkpoint_managers["b"].note_step(step)
    save(ring, {"latest": "step1"} if evidence == "pointer" else {}, "b", then=5, says_so=evidence == "word")
    assert (ring.ledger["safe"], ring.problems) == ("step1", "")


def test_a_save_whose_last_file_is_always_deleted_before_a_scan_is_not_taken_for_whole(rings):
    ring = rings("a")
    for step in "12345":
        save(ring, {"model.pt": step}, then=0.55)
        save(ring, {"optim.pt": step}, then=0)
        for name in ("model.pt", "optim.pt"):
            (ring.folder("a") / name).unlink()
    save(ring, {"model.pt": "6"}, then=0.55)
    assert not ring.ledger["newest"] and "replaced before they could be seen whole" in ring.problems


def test_a_first_save_with_no_step_after_it_is_resumed_from_only_when_the_user_asks(rings):
    old = rings("a")
    for step in (1, 2):
        old.checkpoint_managers["a"].note_step(step)
    saved = save(old, {"step2/model.pt": "2"}, then=30)
    with pytest.raises(Refusal, match=r"step2, the run's first save, may have been cut short.*--resume-from run"):
        in_place(old)
    assert tree(old.folder("a")) == saved
    assert resumed(rings, old, has_succeeded=False) == saved


def resumed(rings, old, has_succeeded):
    new = rings(run="next")
    inherit = {"run": "run", "folder": str(old.folder("a")), "is_shared": False, "node_rank": 0, "node_count": 1}
    new.join("a", inherit=inherit | {"has_succeeded": has_succeeded})
    new.begin("a")
    return tree(new.folder("a"))


def test_a_file_that_only_some_saves_write_costs_one_save_at_most(rings):
    ring = rings("a")
    best = save(ring, {"last.pt": "1", "best.pt": "1"})
    save(ring, {"last.pt": "2"})
    saved = save(ring, {"last.pt": "3"})
    assert on_the_spare(ring) == best | saved


@pytest.mark.parametrize("name", ["last", "step{}"])
def test_a_job_that_deletes_and_saves_every_second_is_safe(rings, name):
    ring = rings("a", "b")
    for step in range(1, 6):
        saved = {}
        for rank, node in enumerate("ab"):
            for old in ring.folder(node).glob("*/*"):
                old.unlink()
            files = {f"{name.format(step)}/{each}_rank{rank}.pt": str(step) for each in ("model", "optim")}
            saved |= save(ring, files, node, then=0)
        ring.wait(1)
    assert ring.ledger["safe"] == name.format(5)
    assert on_the_spare(ring) == saved


@pytest.mark.parametrize(("nodes", "why"), [("aa", "before they could be seen whole"), ("ab", "same save")])
def test_saves_that_are_too_quick_to_match_are_reported_and_refused(rings, nodes, why):
    ring = rings(*sorted(set(nodes)))
    for step in range(450):
        save(ring, {"model.pt": f"{step:03}"}, then=0.015)
        save(ring, {"optim.pt": f"{step:03}"}, nodes[1], then=0.015)
    assert why in ring.problems
    try:
        found = in_place(ring)
    except Refusal as refusal:
        assert "none is whole" in refusal.problem
    else:
        assert found["model.pt"] == found["optim.pt"]


def test_checkpoints_that_count_different_things_are_ordered_by_when_they_were_written(rings):
    ring = rings("a")
    saved = {}
    for name in ("step_400", "epoch_1", "step_500", "epoch_2"):
        saved |= save(ring, {f"{name}/model.pt": name, f"{name}/optim.pt": name})
    save(ring, {"epoch_3/model.pt": "cut short"}, then=30)
    assert in_place(ring) == saved
    assert sorted({name.partition("/")[0] for name in on_the_spare(ring)}) == ["epoch_2", "step_500"]


@pytest.mark.parametrize("scored", [1, 11])
def test_a_score_that_is_added_to_a_finished_checkpoint_is_no_save(rings, scored):
    ring = rings("a")
    for step in range(1, 12):
        saved = save(ring, {f"step{step}/model.pt": "w", f"step{step}/optim.pt": "o"}, then=0.5)
        for tick in "123":
            save(ring, {"progress.json": tick}, then=0.3)
    save(ring, {f"step{scored}/score.json": "0.9"})
    save(ring, {"step12/model.pt": "w"}, then=30)
    found = on_the_spare(ring)
    assert saved.items() <= found.items() and {name.partition("/")[0] for name in found} == {"step11", "progress.json"}


def test_a_save_does_not_wait_for_a_score_that_follows_it_by_minutes(rings):
    ring = rings("a", scan=1)
    for step in "12":
        scores = save(ring, {"last.pt": step}, then=60) and save(ring, {"scores.json": step}, then=60)
    saved = save(ring, {"last.pt": "3"})
    assert on_the_spare(ring) == saved | scores


def test_what_the_folder_held_before_the_run_outlives_its_node(rings):
    ring = rings()
    before = save_before(ring, {"step900/model.pt": "900", "vocab.txt": "words"})
    assert ring.ledger["safe"] is None
    assert on_the_spare(ring) == before
    saved = save(ring, {"step1000/model.pt": "1000"}, "spare", says_so=True)
    ring.join("a")
    ring.wait(1)
    ring.end(lost=["spare"])
    ring.begin("a")
    assert tree(ring.folder("a")) == saved | {"vocab.txt": b"words"}


def save_before(ring, files):
    for name, content in files.items():
        ring.write("a", name, content)
    ring.join("a", "spare")
    ring.begin("a")
    ring.wait(1)
    return {name: content.encode() for name, content in files.items()}


def test_a_first_save_that_tears_what_the_folder_held_before_gives_that_back(rings):
    ring = rings()
    before = save_before(ring, {"model.pt": "old", "optim.pt": "old"})
    save(ring, {"model.pt": "new"}, then=30)
    assert in_place(ring) == before


def test_an_earlier_checkpoint_that_a_save_names_as_its_best_comes_back_with_it(rings):
    ring = rings("a")
    state = json.dumps({"best_model_checkpoint": "/data/out/checkpoint-10"})
    files = [{f"checkpoint-{n}/model.pt": "w", f"checkpoint-{n}/trainer_state.json": state} for n in (10, 20, 30)]
    saves = [save(ring, each) for each in files]
    assert on_the_spare(ring) == saves[0] | saves[2]


def rotate(ring, step, nodes):
    saved = {}
    for rank, node in enumerate(nodes):
        saved |= save(ring, {f"step{step}/rank{rank}.pt": str(step)}, node, then=0)
        for old in ring.folder(node).glob(f"step{step - 1}/*"):
            old.unlink()
            old.parent.rmdir()
    ring.wait(3)
    return saved


@pytest.mark.parametrize(("writers", "printer"), [("ab", "a"), ("ab", "b"), ("a", "b")])
@pytest.mark.parametrize("lose", [in_place, on_the_spare])
def test_the_last_checkpoint_before_a_nan_loss_is_kept_and_restored(rings, writers, printer, lose):
    ring = rings("a", "b")
    good = [rotate(ring, step, writers) for step in (1, 2, 3)][-1]
    ring.checkpoint_managers[printer].note_loss(True)
    for step in range(4, 9):
        rotate(ring, step, writers)
    assert (ring.ledger["newest"], ring.ledger["safe"]) == ("step8", "step3")
    assert lose(ring) == good


def test_after_one_overflow_all_goes_on_as_usual(rings):
    ring = rings("a", "b")
    rotate(ring, 1, "ab")
    ring.checkpoint_managers["a"].note_loss(True)
    saved = rotate(ring, 2, "ab")
    ring.checkpoint_managers["a"].note_loss(False)
    ring.checkpoint_managers["a"].note_saved(ring.clock.now)
    ring.wait(1)
    assert ring.ledger["safe"] == "step2"
    assert on_the_spare(ring) == saved


@pytest.mark.parametrize("has_succeeded", [False, True])
def test_a_new_run_resumes_from_before_the_nan_however_the_old_one_ended(rings, has_succeeded):
    old = rings("a")
    good = [save(old, {"last.pt": step}) for step in "12"][-1]
    old.checkpoint_managers["a"].note_loss(True)
    save(old, {"last.pt": "nan"})
    old.end(is_clean=True)
    ended = old.checkpoint_managers.pop("a")
    ended.close(has_succeeded)
    ended._shut_down()
    assert resumed(rings, old, has_succeeded) == good


def test_a_stop_can_tell_the_end_of_a_save_from_the_start_of_one(rings):
    ring = rings("a")
    save(ring, {"model.pt": "1", "optim.pt": "1"}, says_so=True)
    before = ring.ledger["last_save"]
    save(ring, {"model.pt": "2"})
    assert before and ring.ledger["last_save"] is None
    save(ring, {"optim.pt": "2"})
    assert ring.ledger["last_save"] not in (None, before)


def test_the_server_listens_on_the_cluster_address_alone_and_in_the_documented_range(rings):
    listener = rings("a").checkpoint_managers["a"]._server._listener
    host, port = listener.getsockname()
    assert (host, listener.family) == ("127.0.0.1", socket.AF_INET) and port in network.PORTS


def unpack_store(version, root):
    """As the first release left two runs, after a kill in the middle of a save."""
    with tarfile.open(Path(__file__).parent.parent / f"fixtures/format-{version}/checkpoints.tar.gz") as archive:
        archive.extractall(root, filter="tar")
        for member in (each for each in archive if "mtime" in each.pax_headers):  # tarfile rounds them.
            os.utime(root / member.name, ns=(int(Decimal(member.pax_headers["mtime"]) * 10**9),) * 2)


def test_a_store_of_format_2_opens_whole(rings, tmp_path):
    unpack_store(2, tmp_path)
    ring = rings(run="numbered")
    ring.join("a", "spare")
    ring.attempt = 1
    ring.begin("a", "spare")
    assert tree(ring.folder("spare")) == {"step2/rank0.pt": b"2 0", "step2/rank1.pt": b"2 1"}


def test_a_store_of_format_1_opens_whole(rings, tmp_path):
    unpack_store(1, tmp_path)
    ring = rings(run="numbered")
    ring.join("a", "b", "spare")
    ring.attempt = 1
    ring.begin("a", "spare")
    whole = {"global_step200/rank0.pt": b"200 0", "global_step200/rank1.pt": b"200 1", "latest": b"global_step200"}
    whole |= {"config.json": b"{}", "last_epoch.txt": b"2"}
    assert tree(ring.folder("spare")) == whole
    assert tree(ring.folder("a")) == whole | {"global_step100/rank0.pt": b"100 0", "train.log": b"x" * 200}
    assert os.listdir(ring.folder("a").with_name("ckpt.set-aside") / "attempt-1") == ["global_step300"]

    ring = rings(run="unnumbered")
    ring.join("a", "b")
    ring.attempt = 1
    ring.begin("a")
    assert tree(ring.folder("a")) == {"last/model.pt": b"good", "last/vocab.txt": b"words"}


def test_a_store_of_a_later_format_is_refused_by_name(rings):
    ring = rings("a")
    save(ring, {"last.pt": "1"})
    ring.end()
    (path,) = ring.folder("a").parent.glob(".clusterctl-vault-run/attempt_*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    with pytest.raises(Refusal, match="format 3, by a newer clusterctl"):
        ring.begin("a")


def test_the_cost_of_following_one_save_does_not_hide_the_next(rings, monkeypatch):
    """DeepSpeed's files, four times a second. The costs are those of a small part on a busy node."""
    ring = rings("a")
    watcher, tick = ring.checkpoint_managers["a"]._attempt.watcher, ring._tick

    def paced_tick():
        before = watcher.change_count
        tick()
        ring.scan = pause_after(
            0.02 if watcher.change_count > before else 0.001, ring.clock.now - watcher.wrote_state_at
        )

    monkeypatch.setattr(ring, "_tick", paced_tick)
    for step in range(1, 21):
        save(ring, {f"step{step}/model.pt": "weights", "zero_to_fp32.py": "code", "latest": f"step{step}"}, then=0.1)
        save(ring, {f"step{step}/whole": "yes"}, then=0.01)
        shutil.rmtree(ring.folder("a") / f"step{step - 2}", ignore_errors=True)
        ring.wait(0.14)
    assert ring.ledger["safe"] in ("step18", "step19", "step20")
    assert pause_after(0.02, seconds_since_saving=10) == 1
