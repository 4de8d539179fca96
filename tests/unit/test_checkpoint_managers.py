"""Watching real files, and checkpoint managers that copy and restore them over real TLS."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

from checkpoint_ring import Coordinator, tree
from clusterctl.node import messages, tls
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints import store
from clusterctl.node.run.checkpoints.detect.completeness import RankState
from clusterctl.node.run.checkpoints.detect.part_description import Position
from clusterctl.node.run.checkpoints.detect.watcher import Watcher
from clusterctl.node.run.checkpoints.parts import new_manifest
from clusterctl.node.run.checkpoints.replicate import part_copy
from clusterctl.node.run.checkpoints.replicate.checkpoint_manager import CheckpointManager
from clusterctl.node.run.checkpoints.store import Store
from clusterctl.transfer.certificate import new_credentials
from harness import eventually

BIG = 1_500_000


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


class Watch:
    """A watcher on a clock that the test moves."""

    def __init__(self, tmp_path):
        self.folder, self.store = tmp_path / "ckpt", Store(tmp_path / "store")
        self.now, settings = time.monotonic(), {"folder": str(self.folder), "is_shared": False, "exclude": []}
        self.watcher = Watcher(self.store, settings, Position(1, 0, 1, 1, 1), time.time_ns() + 10**8, self.now)

    def after(self, seconds, rank_state=RankState.RUNNING):
        self.watcher.scan(self.now, lambda: rank_state, is_last=rank_state is not RankState.RUNNING)
        self.now += seconds
        self.watcher.scan(self.now, lambda: rank_state, is_last=rank_state is not RankState.RUNNING)
        return sorted(pin.part["name"] for pin in self.watcher.pins.values())


@pytest.fixture
def watch(tmp_path):
    return Watch(tmp_path)


def test_the_first_part_needs_a_long_quiet_and_one_like_it_only_a_moment(watch):
    write(watch.folder / "step1/a.pt", "one")
    assert watch.after(1) == []
    assert watch.after(5) == ["step1"]
    write(watch.folder / "step2/a.pt", "two")
    assert watch.after(0.3) == ["step1", "step2"]
    shutil.rmtree(watch.folder)
    assert [tree(watch.store.root_of(each)) for each in watch.store.manifests()] == [
        {"step1/a.pt": b"one"},
        {"step2/a.pt": b"two"},
    ]


@pytest.mark.parametrize("written", [5_000, 9_999])
def test_a_writer_that_is_killed_half_way_leaves_no_finished_part(watch, written):
    write(watch.folder / "step1/a.pt", bytes(10_000))
    assert watch.after(5) == ["step1"]
    (watch.folder / "step2").mkdir()
    code = "import sys; f = open(sys.argv[1], 'wb', 0); f.write(bytes(int(sys.argv[2]))); print(flush=True); input()"
    argv = [sys.executable, "-c", code, watch.folder / "step2/a.pt", str(written)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert watch.after(3600) == ["step1"]
        writer.kill()
    watch.after(1.1)  # Nobody has heard of its death yet.
    assert watch.after(0, RankState.FAILED) == ["step1"]
    assert [each["part"]["name"] for each in watch.store.manifests()] == ["step1"]


def test_a_part_that_goes_on_growing_is_withdrawn_and_pinned_again(watch):
    write(watch.folder / "step1/a.pt", "a")
    assert watch.after(5) == ["step1"]
    write(watch.folder / "step1/b.pt", "b")
    assert watch.after(0.1) == []
    assert watch.watcher.record["withdrawn"] == ["1_0_1"]
    assert watch.after(5) == ["step1"]
    assert [sorted(each["files"]) for each in watch.store.manifests()] == [["step1/a.pt", "step1/b.pt"]]


def test_a_job_too_fast_for_any_quiet_still_has_finished_parts_but_not_the_remains_of_one(watch):
    for step, names in {7: "b", 8: "ab", 9: "a"}.items():
        for name in names:
            write(watch.folder / f"step{step}/{name}.pt", bytes(10_000 + step))
    assert watch.after(0, RankState.FAILED) == ["step8"]


def test_a_file_that_is_overwritten_every_second_is_kept_up_with(watch):
    for version in range(4):
        write(watch.folder / "last.pt", str(version) * BIG)
        watch.after(1)
    write(watch.folder / "last.pt", "cut short")
    assert tree(watch.store.root_of(watch.store.manifests()[-1])) == {"last.pt": b"3" * BIG}


class Ring(Coordinator):
    """Checkpoint managers, with the test as their coordinator and their ranks."""

    def __init__(self, root, run="run", rate=10**9, is_shared=False):
        super().__init__(root, run, is_shared)
        self.rate = rate

    def store(self, node):
        return Store(store.store_of(self.run, self.settings[node]))

    def join(self, *nodes, inherit=None):
        for node in nodes:
            settings = {"folder": str(self.folder(node)), "is_shared": self.is_shared, "rate": self.rate, "exclude": []}
            self.settings[node] = settings | {"inherit": inherit, "restore": "all", "everywhere": [], "upload": None}
            self.checkpoint_managers[node] = CheckpointManager(
                self.run, node, "127.0.0.1", self.settings[node], self.credentials, self.root
            )

    def begin(self, *workers):
        self.next_attempt(workers)
        for node_rank, node in enumerate(workers):
            self.checkpoint_managers[node].begin(self.attempt, node_rank, len(workers))
        self.until(lambda: self.ledger["attempt"] == self.attempt)

    def until(self, condition):
        def turn():
            self.coordinate()
            return condition()

        eventually(turn, 20)

    def save(self, step, *nodes, size=BIG):
        for node in nodes or self.workers:
            node_rank = self.workers.index(node)
            write(self.folder(node) / f"step{step}/rank{node_rank}.pt", bytes([step, node_rank]) * (size // 2))
        write(self.folder(self.workers[0]) / "latest", f"step{step}")

    def save_until_safe(self, *steps):
        for step in steps:
            self.save(step)
        self.until(lambda: self.ledger["safe"] == f"step{steps[-1]}")

    def end(self, lost=()):
        for node in self.workers:
            self.checkpoint_managers[node].note_failure()
            self.checkpoint_managers[node].end(is_clean=False)
        eventually(lambda: all(each.is_settled for each in self.checkpoint_managers.values()))
        for node in lost:
            self.checkpoint_managers.pop(node).close(has_succeeded=False)
            shutil.rmtree(self.root / node, ignore_errors=True)

    def held(self, node):
        return sorted((each["part"]["name"], each["part"]["node_rank"]) for each in self.store(node).manifests())


@pytest.fixture
def rings(tmp_path):
    made = []
    yield lambda **options: made.append(Ring(tmp_path, **options)) or made[-1]
    for each in made:
        each.close()


@pytest.fixture
def ring(rings):
    ring = rings()
    ring.join("a", "b", "spare")
    ring.begin("a", "b")
    return ring


def whole(step, node_count=2):
    return {f"step{step}/rank{node_rank}.pt": bytes([step, node_rank]) * (BIG // 2) for node_rank in range(node_count)}


def test_a_spare_gets_the_newest_whole_checkpoint_and_a_partial_one_is_set_aside(ring):
    ring.save_until_safe(1, 2)
    ring.save(3, "a")
    ring.end(lost=["b"])
    ring.begin("a", "spare")
    assert tree(ring.folder("spare")) == whole(2) | {"latest": b"step2"}
    assert tree(ring.folder("a")) == whole(2) | whole(1, node_count=1) | {"latest": b"step2"}
    assert tree(ring.folder("a").with_name("ckpt.set-aside") / "attempt-1") == whole(3, node_count=1)
    # Before the new attempt has saved anything, the other of the first two nodes is lost too.
    ring.end(lost=["a"])
    ring.join("c")
    ring.begin("c", "spare")
    assert tree(ring.folder("c")) == whole(2) | {"latest": b"step2"}


def test_space_follows_the_jobs_deletions_and_earlier_attempts_go_once_newer_ones_are_safe(ring):
    ring.save_until_safe(1, 2)
    ring.end()
    ring.begin("a", "b")
    for step in (3, 4, 5):
        ring.save_until_safe(step)
        for node in "ab":
            shutil.rmtree(ring.folder(node) / f"step{step - 2}")
    ring.until(lambda: ring.held("a") == ring.held("b") == [("step4", 0), ("step4", 1), ("step5", 0), ("step5", 1)])
    ring.checkpoint_managers.pop("a").close(has_succeeded=True)
    assert os.listdir(ring.folder("a").parent) == ["ckpt"]


def test_when_nothing_whole_survives_it_says_so_and_touches_nothing(rings):
    ring = rings()
    ring.join("a", "b", "c")
    ring.begin("a", "b", "c")
    ring.save_until_safe(1, 2)
    ring.end(lost=["b", "c"])
    before = tree(ring.folder("a"))
    with pytest.raises(Refusal, match=r"none is whole any more \(step2 lacks the files of node rank 1\)"):
        ring.begin("a")
    assert tree(ring.folder("a")) == before


def test_a_first_checkpoint_that_is_cut_short_gives_the_folder_back_as_it_was(rings):
    ring = rings()
    for path, content in {"step0/rank0.pt": "old", "step99/rank0.pt": "the user's", "latest": "step0"}.items():
        write(ring.folder("a") / path, content)
        os.utime(ring.folder("a") / path, (1, 1))
    before = tree(ring.folder("a"))
    ring.join("a", "b")
    ring.begin("a", "b")
    eventually((ring.store("a").path / "origin.json").exists)
    ring.save(1, "a")
    ring.end()
    ring.begin("a", "b")
    assert tree(ring.folder("a")) == before


def test_to_delete_the_newest_checkpoint_of_a_stopped_run_goes_back_to_the_one_before(ring):
    ring.save_until_safe(1, 2)
    ring.end()
    shutil.rmtree(ring.folder("a") / "step2")
    ring.begin("a", "b")
    assert tree(ring.folder("b")) == whole(1) | {"latest": b"step1"}


def test_a_torn_last_pt_is_replaced_on_a_single_node_and_on_its_spare(rings):
    ring = rings()
    ring.join("a", "spare")
    ring.begin("a")
    write(ring.folder("a") / "last.pt", good := bytes([1]) * BIG)
    ring.checkpoint_managers["a"].note_saved(time.monotonic())
    ring.until(lambda: ring.ledger["safe"] == "last.pt")
    write(ring.folder("a") / "last.pt", b"torn")
    ring.end()
    ring.begin("a")
    assert tree(ring.folder("a")) == {"last.pt": good}
    assert tree(ring.folder("a").with_name("ckpt.set-aside")) == {"attempt-1/last.pt": b"torn"}
    ring.end(lost=["a"])
    ring.begin("spare")
    assert tree(ring.folder("spare")) == {"last.pt": good}


def test_a_copy_that_rotted_on_its_disk_is_never_resumed_from(ring):
    ring.save(1)
    ring.save(2, "a")
    ring.save(2, "b", size=2)
    ring.until(lambda: ring.ledger["safe"] == "step1")
    ring.save_until_safe(2)
    ring.end(lost=["b"])
    copy = next(ring.store("a").path.rglob("step2/rank1.pt"))
    status = copy.stat()
    copy.write_bytes(bytes(BIG))
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(Refusal, match="step2 could not be fetched"):
        ring.begin("a", "spare")
    ring.begin("a", "spare")
    assert tree(ring.folder("spare")) == whole(1) | {"latest": b"step1"}


def test_copies_keep_to_the_rate(rings):
    ring = rings(rate=BIG)
    ring.join("a", "b")
    ring.begin("a", "b")
    ring.save_until_safe(1, 2)
    started = time.monotonic()
    ring.save_until_safe(3)
    assert time.monotonic() - started > 1.2


def test_a_restore_that_is_interrupted_anywhere_is_finished_by_the_next(ring, monkeypatch):
    ring.save_until_safe(1, 2)
    ring.save(3, "a")
    ring.end(lost=["b"])
    ring.attempt, ring.workers = 2, ["a", "spare"]
    countdown = 0

    def failing(real):
        def call(*arguments, **options):
            nonlocal countdown
            if not (countdown := countdown - 1):
                raise KeyboardInterrupt
            return real(*arguments, **options)

        return call

    for name in ("rename", "replace", "utime", "link"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    for node in ring.workers:
        for survived in range(1, 100):
            countdown = 0
            ring.restore("a").choose()
            countdown = survived
            try:
                ring.restore(node).fetch()
                break
            except KeyboardInterrupt:
                continue
        assert survived > 3
    assert tree(ring.folder("spare")) == whole(2) | {"latest": b"step2"}
    assert tree(ring.folder("a")) == whole(2) | whole(1, node_count=1) | {"latest": b"step2"}


def test_strangers_garbage_and_paths_that_lead_out_do_no_harm(ring, tmp_path):
    address = "127.0.0.1", ring.checkpoint_managers["b"].port
    with socket.create_connection(address), socket.create_connection(address) as noisy:
        noisy.sendall(os.urandom(5000))
        stranger = tls.context_for(new_credentials(), tmp_path, server=False)
        stranger.load_verify_locations(cadata=ring.credentials["certificate"])
        with pytest.raises((OSError, Refusal)), part_copy.connect(address, stranger) as stream:
            messages.send(stream, {"verb": "get_offer"})
            messages.receive(stream)
        ring.save_until_safe(1, 2)
        part = ring.store("a").manifests()[0]["part"] | {"serial": 99}
        file, link = [0, 0, 0o644, ""], [0, 0, 0, str(tmp_path)]
        bad_files = [{"../../../../out": file}, {f"{tmp_path}/out": file}, {"x": link, "x/out": file}, {"x": [1]}]
        manifests = [{"part": part, "files": files} for files in bad_files]
        manifests.append({"part": part | {"attempt": "../.."}, "files": {}})
        requests = [[{"verb": "put_part"}, new_manifest(each["part"], each["files"], "")] for each in manifests]
        requests += [
            [{"verb": "get_part", "id": "../.."}],
            [{"verb": "keep_only", "attempt": "", "node_rank": 0, "ids": []}],
            [{}],
        ]
        for request in requests:
            member = tls.context_for(ring.credentials, tmp_path, server=False)
            with pytest.raises(Refusal, match=r"path|damaged|name of|garbled"), part_copy.connect(address, member) as s:
                for message in request:
                    messages.send(s, message)
                messages.receive(s)
        ring.save_until_safe(3)
    assert not list(tmp_path.rglob("out"))


def test_a_new_run_on_other_nodes_inherits_and_cannot_damage_the_old_runs_files(ring, rings):
    ring.save_until_safe(1, 2)
    ring.save(3, "a")
    ring.end(lost=["b"])
    ring.close()
    before = tree(ring.root / "a/run")
    new = rings(run="next")
    inherit = {"run": "run", "is_shared": False, "node_count": 2, "has_succeeded": False}
    new.join("a", inherit=inherit | {"folder": str(ring.folder("a")), "node_rank": 0})
    new.join("c", inherit=inherit | {"folder": None, "node_rank": None})
    new.begin("c", "a")
    assert tree(new.folder("a")) == tree(new.folder("c")) == whole(2) | {"latest": b"step2"}
    write(new.folder("a") / "step2/rank0.pt", "saved again, in place")
    assert tree(ring.root / "a/run") == before


@pytest.mark.root
def test_a_node_without_room_takes_no_copy_and_restores_nothing(rings, tmp_path):
    (small := tmp_path / "b").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", small], check=True)
    try:
        ring = rings()
        ring.join("a", "b")
        ring.begin("a", "b")
        ring.save_until_safe(1, 2)
        write(small / "filler", bytes(shutil.disk_usage(small).free - 10 * BIG))
        ring.save(3)
        ring.until(lambda: "no room for a copy of step3" in (ring.checkpoint_managers["a"].report()["problem"] or ""))
        assert (ring.ledger["newest"], ring.ledger["safe"]) == ("step3", "step2")
        ring.end()
        before = tree(ring.folder("b"))
        with pytest.raises(Refusal, match="no room for step3"):
            ring.begin("a", "b")
        assert tree(ring.folder("b")) == before
        (small / "filler").unlink()
        ring.begin("a", "b")
        assert whole(3).items() <= tree(ring.folder("b")).items()
    finally:
        ring.close()
        subprocess.run(["umount", "--lazy", small], check=True)
