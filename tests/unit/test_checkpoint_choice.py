"""The pure decisions about checkpoints: what names mean, when a part is finished, what is safe, and what is chosen."""

import random
from pathlib import Path

import pytest

from clusterctl.node.run.checkpoints import names
from clusterctl.node.run.checkpoints.detect import completeness
from clusterctl.node.run.checkpoints.detect.completeness import RankState, Similarity
from clusterctl.node.run.checkpoints.ledger import EMPTY, advance
from clusterctl.node.run.checkpoints.listing import File
from clusterctl.node.run.checkpoints.parts import id_of, new_record
from clusterctl.node.run.checkpoints.pointers import redirected
from clusterctl.node.run.checkpoints.restore.choice import choose
from clusterctl.node.run.model.checkpoints import MAJOR_LEVEL


@pytest.mark.parametrize(
    ("name", "numbers"),
    {
        "global_step100": (100,),
        "checkpoint-100": (100,),
        "iter_0000100": (100,),
        "step-100": (100,),
        "100": (100,),
        "epoch_3.pt": (3,),
        "step100_rank1.pt": (100,),
        "rank_1-step_100.pt": (100,),
        "ep3-ba100-rank0.pt": (3, 100),
        "epoch=3-step=100.ckpt": (3, 100),
        "epoch=3-val_loss=0.25.ckpt": (3,),
        "ckpt-10.data-00000-of-00001": (10,),
        "gpt2_step100.pt": (100,),
        "model100.pt": (100,),
        "model-00001-of-00002.safetensors": (),
        "resnet50_last.pt": (),
        "llama-7b.pt": (),
        "last_rank1.pt": (),
        "zero_to_fp32.py": (),
        "model.h5": (),
    }.items(),
)
def test_only_numbers_that_count_progress_make_a_checkpoint(name, numbers):
    assert names.entry_of(name).numbers == numbers


def test_a_path_belongs_to_the_first_step_of_it_that_has_a_number():
    entries = {
        "step3/rank1.pt": ("step3", (3,), True),
        "exp/checkpoint-20261225/a.pt": ("exp/checkpoint-20261225", (20261225,), True),
        "ema_0.999_000500.pt": ("ema_0.999_000500.pt", (500,), False),
        "last/weights/7.npy": ("last/weights/7.npy", (), False),
        "2026-12-25/a.pt": ("2026-12-25/a.pt", (), False),
    }
    assert {path: (e.path, e.numbers, e.is_checkpoint) for path in entries if (e := names.entry_of(path))} == entries
    assert names.entry_of("model_1.pt").is_checkpoint and not names.entry_of("model_1.pt", ranks=2).is_checkpoint


@pytest.mark.parametrize(
    ("text", "entries", "updated"),
    [
        ("global_step200", ["global_step100"], "global_step100"),
        ("200\n", ["iter_0000100"], "100\n"),
        ("200", ["model_100.pt"], "200"),
        ("release", ["iter_0000100"], "release"),
        ("/old/checkpoint-200/", ["checkpoint-100"], "/new/checkpoint-100/"),
        ("/in/container/step200", ["step100"], "/in/container/step100"),
        ("ep4-rank1.pt", ["ep3-rank0.pt", "ep3-rank1.pt"], "ep3-rank1.pt"),
    ],
)
def test_a_pointer_keeps_its_form(text, entries, updated):
    name = "latest_checkpointed_iteration.txt" if "iter" in entries[0] else "latest"
    assert (
        redirected(name, {"text": text, "is_link": False, "folder": "/old"}, entries, Path("/new"))["text"] == updated
    )


def shape(step, **sizes):
    return completeness.shape_of({f"step{step}/{name}": File(size, 0, 0, "") for name, size in sizes.items()})


def test_no_silence_finishes_a_part_that_lacks_something():
    before = shape(1, rank1=10_000, rank2=10_000, model_1=50)

    def lacks(**sizes):
        return completeness.missing_from(shape(2, **sizes), [[before]], ()) or completeness.shrunk_in(
            shape(2, **sizes), before
        )

    assert not lacks(rank1=10_020, rank2=9_990, model_2=40)
    assert lacks(rank1=10_000, model_2=50) == ["step#/rank#"]
    assert lacks(rank1=10_000, rank2=5_000, model_2=50) == ["step#/rank#"]
    assert lacks(rank1=10_000, rank2=10_000, model_2=0) == ["step#/model_#"]
    assert lacks(rank1=10_000, rank2_tmp=300, model_2=50) == ["step#/rank#"]
    for rank_state in (RankState.RUNNING, RankState.FAILED, RankState.STOPPED):
        assert not completeness.is_finished(Similarity.LACKING, rank_state, quiet=86_400, is_shared=False, size=1)


def part(attempt, node_rank, step, node_count=2, levels=None):
    mark = {"numbers": [0, step], "count": step, "is_major": True, "is_shard": False, "is_status_file": False}
    known = {
        "format": 2,
        "attempt": attempt,
        "node_rank": node_rank,
        "serial": step,
        "save": step,
        "node_count": node_count,
        "size": 1,
    }
    known |= {
        "level": MAJOR_LEVEL,
        "is_major": True,
        "is_progress": True,
        "is_resumed": False,
        "new_shard_kinds": [],
        "at": 0,
    }
    known["is_unconfirmed"] = False
    return known | {"versions": {"step#": mark}, "name": f"step{step}", "levels": levels}


class Cluster:
    """Nodes that save in step with each other, and a coordinator that hears of it late."""

    def __init__(self, chance):
        self.chance = chance
        self.node_count = chance.randint(2, 5)
        self.writers = chance.choice([[0], list(range(self.node_count))])
        self.finished = {node_rank: [] for node_rank in range(self.node_count)}
        self.copies = {node_rank: [] for node_rank in range(self.node_count)}  # By the node that wrote them.
        self.records = [new_record(1, node_rank, self.node_count) for node_rank in range(self.node_count)]
        self.heard = [self.report(node_rank) for node_rank in range(self.node_count)]
        self.ledger = EMPTY

    def part(self, node_rank, step, levels=None):
        return part(1, node_rank, step, self.node_count, levels)

    def report(self, node_rank):
        return {
            "attempt": 1,
            "writer_info": dict(self.records[node_rank]["writer_info"]),
            "finished": [self.part(node_rank, step) for step in self.finished[node_rank]],
            "copied": [each["serial"] for each in self.copies[node_rank]],
            "is_alone": False,
            "is_saving": False,
            "is_unconfirmed": False,
            "confirmed_until": 0.0,
            "nan_at": None,
            "upload": None,
        }

    def whole_steps(self):
        return range(1, min(len(self.finished[node_rank]) for node_rank in self.writers) + 1)

    def tick(self):
        node_rank, event = (
            self.chance.randrange(self.node_count),
            self.chance.choice(["save", "copy", "copy", "tell", "tell"]),
        )
        own, target = self.finished[node_rank], self.ledger["target"]
        # A second save follows a collective, which the first one's stragglers have reached and reported by then.
        is_in_step = not own or all(len(self.heard[each]["finished"]) >= len(own) for each in self.writers)
        if event == "save" and node_rank in self.writers and is_in_step:
            own.append(len(own) + 1)
            self.records[node_rank]["writer_info"] |= {
                "begun": min(len(own), 3),
                "expects_all": len(self.writers) > 1,
            }
            self.records[node_rank]["writer_info"]["level"] = MAJOR_LEVEL
        elif event == "copy" and target and target["serials"][node_rank]:
            self.copies[node_rank].append(self.part(node_rank, target["serials"][node_rank], self.ledger["levels"]))
        elif event == "tell":
            self.heard[node_rank] = self.report(node_rank)
            self.ledger = advance(self.ledger, self.heard)
            self.records[node_rank]["safe_level"] |= MAJOR_LEVEL * bool(self.ledger["safe"])
            if self.ledger["whole"]:
                self.records[node_rank]["levels"] = self.ledger["levels"]

    def offers(self, lost):
        return {
            f"node{node_rank}": {
                "parts": [self.part(node_rank, step) for step in self.finished[node_rank]]
                + self.copies[(node_rank - 1) % self.node_count],
                "records": [self.records[node_rank]],
            }
            for node_rank in range(self.node_count)
            if node_rank not in lost
        }


@pytest.mark.parametrize("seed", range(20))
def test_what_is_called_safe_outlives_any_one_node_and_nothing_partial_is_ever_chosen(seed):
    cluster = Cluster(random.Random(seed))
    safe = 0
    for _ in range(400):
        cluster.tick()
        ledger = cluster.ledger
        assert not ledger["newest"] or int(ledger["newest"][4:]) in cluster.whole_steps()
        assert int((ledger["safe"] or "step0")[4:]) >= safe
        safe = int((ledger["safe"] or "step0")[4:])
        lost = cluster.chance.sample(range(cluster.node_count), cluster.chance.randint(0, 2))
        offers = cluster.offers(lost)
        choice = choose(offers)
        step = int((choice["name"] or "step0")[4:])
        if choice["name"]:
            assert step in cluster.whole_steps()
            assert sorted(source["part"]["node_rank"] for source in choice["sources"]) == cluster.writers
        for source in choice["sources"]:
            assert all(id_of(source["part"]) in map(id_of, offers[node]["parts"]) for node in source["holders"])
        if len(lost) < 2:
            assert step >= safe
        if not lost:
            assert step == len(cluster.whole_steps())
    assert safe > 1


def offer(*parts, records=()):
    listed = [part(*each, levels=[MAJOR_LEVEL] * 2) for each in parts]
    return {"parts": listed, "records": list(records)}


def test_parts_of_two_attempts_are_never_mixed_and_the_later_attempt_wins():
    choice = choose({"a": offer((1, 0, 5), (1, 0, 9), (2, 0, 7)), "b": offer((1, 1, 5), (1, 1, 7), (2, 1, 9))})
    assert choice["name"] == "step5"
    assert choice["passed_over"][0] == "step7 lacks the files of node rank 1"
    assert choose({"a": offer((1, 0, 9), (1, 1, 9), (2, 0, 3), (2, 1, 3))})["name"] == "step3"


def test_a_part_that_was_withdrawn_is_not_chosen_from_its_copy():
    record = new_record(1, 0, 2) | {"withdrawn": ["1_0_9"]}
    assert choose({"a": offer(records=[record]), "b": offer((1, 0, 9), (1, 1, 9))})["name"] is None


def test_to_lose_what_was_once_safe_is_told_from_never_having_had_one():
    assert not choose({"a": offer((1, 0, 1), records=[new_record(1, 0, 2)])})["is_loss"]
    assert choose({"a": offer((1, 0, 1), records=[new_record(1, 0, 2) | {"safe_level": MAJOR_LEVEL}])})["is_loss"]
