"""Over random saving habits and a kill at any moment, the restored folder is one whole save, or the run refuses."""

import contextlib
import os
import random
import shutil

import pytest

from checkpoint_ring import SteppedRing, tree
from clusterctl.node.refusal import Refusal

SEEDS = [*range(40), 840, 1042, 1134, 2631]  # The last four found faults that the others miss.
if chosen := os.environ.get("CHECKPOINT_SEEDS"):
    SEEDS = range(*map(int, chosen.split(":")))
STEMS = ["model", "optim", "ema_0.999", "vocab", "last_epoch", "rng state", "modèle", "resnet50", ".meta", "temp_scale"]
STEMS += ["train", "samples", "partial_fc", "latest_metrics", "eval", "llama-7b"]
ENDINGS = [".pt", ".bin", ".safetensors", ".json", ".txt", ".csv", ".log", ".png", ".dat", ""]
NUMBERED = ["step{n}/{file}", "checkpoint-{n}/{file}", "iter_{n:07}/sub/{file}", "{stem}_{n:06}{end}"]
NUMBERED += ["{stem}-step={n}{end}", "exp/epoch_{n}/{file}"]
UNNUMBERED = ["{file}", "last/{file}", "runs/a/{file}"]


class Killed(Exception):
    pass


class Job:
    """Ranks that save in step with each other. `saves` has every file of each save that all of them finished."""

    def __init__(self, chance, ring):
        self.chance, self.ring = chance, ring
        self.nodes = ["a", "b", "c"][: chance.choice([1, 1, 2, 2, 3])]
        self.ranks = chance.choice([1, 1, 2])
        world = len(self.nodes) * self.ranks
        layouts = chance.choice([NUMBERED, UNNUMBERED, UNNUMBERED])
        layout = chance.choice(layouts)
        self.files = []  # The rank that writes each, and its name with {n} for the step.
        for at, stem in enumerate(chance.sample(STEMS, chance.randint(1, 4))):
            end = ".pt" if not at and chance.random() < 0.7 else chance.choice(ENDINGS)
            place = chance.choice(UNNUMBERED) if at and chance.random() < 0.25 else layout
            for rank in range(world if not at and chance.random() < 0.7 else 1):
                own = f"{stem}_rank{rank}" if world > 1 and not at and len(self.files) >= rank else stem
                name = place.replace("{file}", own + end).replace("{stem}", own).replace("{end}", end)
                self.files.append((rank, name, chance.choice([3, 3, 700, 9000, 9000, 1_100_000 if not at else 50])))
        if len(self.files) == 1 or self.files[1][0] == 0:  # Rank 0 alone saves, and so its names say no rank.
            self.files = [(rank, name.replace("_rank0", ""), size) for rank, name, size in self.files]
        self.files.sort(key=lambda each: chance.random())
        self.way = chance.choice(["in place", "in place", "renamed", "deleted first"])
        self.keep = chance.choice([1, 2, 99])
        self.stride = chance.choice([1, 10, 500])
        self.period = chance.choice([0.02, 0.15, 0.4, 1, 1, 3, 3])
        self.pause = chance.choice([0, 0.01, 0.01, 0.3, 2.5])
        self.prints_steps = chance.random() < 0.5
        self.growth = chance.choice([0, 0, 0, 1])
        self.has_log = chance.random() < 0.4
        self.saves, self.step, self.fuse = [], 0, None
        self.open_files = contextlib.ExitStack()

    def __repr__(self):
        return repr(
            {key: value for key, value in vars(self).items() if key not in ("saves", "chance", "ring", "open_files")}
        )

    def node_of(self, rank):
        return self.ring.workers[rank // self.ranks]

    def tick(self, seconds):
        if self.fuse == 0:
            raise Killed
        self.fuse = self.fuse and self.fuse - 1
        self.ring.wait(seconds * self.chance.uniform(0.9, 1.1))

    def train(self):
        for _ in range(2):
            self.tick(self.period / 2)
            if self.prints_steps:
                self.ring.checkpoint_managers[self.ring.workers[0]].note_step(self.ring.clock.now)
            if self.has_log:
                self.ring.write(self.ring.workers[0], "progress.log", f"at {self.step}\n", "ab")

    def remove(self, step):
        for rank, name, _ in self.files:
            path = self.ring.folder(self.node_of(rank)) / name.format(n=step)
            if "{n" in name or self.way == "deleted first":
                path.unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    path.parent.rmdir() if path.parent.name != "ckpt" else None
                self.tick(0.001)

    def save(self):
        self.step += self.stride
        if self.way == "deleted first":
            self.remove(self.step - self.stride)
        saved = {}
        for at, (rank, name, size) in enumerate(self.files):
            self.tick(self.pause if at else 0)
            name = name.format(n=self.step)
            saved[name] = content = self.chance.randbytes(size + self.growth * self.chance.randrange(4))
            path = self.ring.folder(self.node_of(rank)) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            first = path.with_name(path.name + ".tmp") if self.way == "renamed" else path
            is_new = not first.exists()
            file = self.open_files.enter_context(first.open("wb", buffering=0))
            if is_new:
                self.ring.stamp_folder(first)
            for half in (content[: size // 2], content[size // 2 :]):
                self.ring.stamp(first)
                self.tick(0.005)
                file.write(half)
            self.ring.stamp(first)
            file.close()
            if first != path:
                self.tick(0.001)
                first.rename(path)
                self.ring.stamp_folder(path)
        self.saves.append(saved)
        if self.way != "deleted first":
            self.remove(self.step - self.keep * self.stride)

    def run_until_killed(self, saves):
        """So many saves, and then a kill at any moment of the next two. Before it, the ranks may be frozen."""
        with contextlib.ExitStack() as outer:
            self.open_files = outer
            self.fuse, before = None, len(self.saves)
            with contextlib.suppress(Killed):
                for number in range(99):
                    if number == saves:
                        self.fuse = self.chance.randrange(10 * len(self.files) + 4)
                    self.train()
                    self.save()
            if self.chance.random() < 0.5:
                self.ring.wait(6)
        self.ring.wait(self.chance.choice([0, 0.2]))  # Until the supervisors hear of it.
        return len(self.saves) - before

    def restored(self, node):
        """Which save the node's folder holds. Besides, it may have only whole files of earlier, numbered saves."""
        found = {name: content for name, content in tree(self.ring.folder(node)).items() if name != "progress.log"}
        whole = [at for at, save in enumerate(self.saves) if save.items() <= found.items()]
        # In a first save that stands still, a file that is named as a log and held open is taken for one, and stays.
        if not whole and all(name.endswith(".log") for name in found):
            return 0
        assert whole, (sorted(found), self)
        earlier = {item for save in self.saves[: whole[-1] + 1] for item in save.items()}
        assert not [name for name, content in found.items() if (name, content) not in earlier], self
        return whole[-1] + 1


@pytest.mark.parametrize("seed", SEEDS)
def test_the_restored_folder_is_one_whole_save_or_the_run_refuses(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    ring = SteppedRing(tmp_path, monkeypatch, is_shared=chance.random() < 0.15, scan=chance.choice([0.1, 0.2]))
    job = Job(chance, ring)
    ring.join(*job.nodes, "spare", "other")
    ring.begin(*job.nodes, ranks=job.ranks)
    try:
        for spare in ("spare", "other"):
            before = len(job.saves)
            saved = job.run_until_killed(chance.choice([0, 1, 2, 5, 5, 5]))
            was_safe = ring.ledger["safe"]
            lost = [chance.choice(ring.workers)] if chance.random() < 0.5 else []
            ring.end(lost)
            is_ordinary = job.period >= 1 and saved >= 5
            try:
                ring.begin(*(spare if node in lost else node for node in ring.workers), ranks=job.ranks)
            except Refusal:
                assert not is_ordinary and not was_safe, job
                return
            (number,) = {job.restored(node) for node in ring.workers}
            assert number >= (len(job.saves) - 1 if is_ordinary else before + bool(was_safe)), job
            assert was_safe or not is_ordinary, job
            del job.saves[number:]
            job.step = number * job.stride
    finally:
        ring.close()
        shutil.rmtree(tmp_path)
