"""Reading progress from trainers' logs, and what is made of it."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.cli.render.top_display import frame
from clusterctl.errors import Place
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Node
from clusterctl.node.run.metrics import device_gauges, progress, series
from clusterctl.runs.report import goodput
from clusterctl.runs.report.overview import NodeNow

MEGATRON = (
    " iteration       20/    1000 | consumed samples:          640 | elapsed time per iteration (ms): 500.0 | "
    "learning rate: 1.000E-04 | global batch size:    32 | lm loss: 7.250000E+00 | loss scale: 1.0 | "
)
NEMO = (
    "Training epoch 0, iteration 17/99 | lr: 2.699e-06 | global_batch_size: 128 | global_step: 17 | "
    "reduced_train_loss: 11.03 | train_step_timing in s: 12.64 | consumed_samples: 2304 | val_loss: 2.861"
)
TORCHTITAN = (
    "[titan] 2026-02-24 19:46:17,508 - root - INFO - \x1b[31mstep:  4  \x1b[32mloss:  7.62585  grad_norm: 26.6250  "
    "memory: 66.91GiB(37.51%)  \x1b[34mtps: 10,050  tflops: 314.71  mfu: 13.99%"
)


def read(*lines, pattern=None):
    found = progress.fresh()
    records = b"".join(b"%d 1 0 | %s\n" % (at, line.encode()) for at, line in enumerate(lines))
    progress.take_records(found, records, pattern)
    return [(each["last"]["step"], each["total"], each["latest"]) for each in found["segments"]]


@pytest.mark.parametrize(
    ("lines", "step", "total", "figures"),
    [
        (["step 10/200  loss 2.5  tokens/s 7956"], 10, 200, {"loss": 2.5, "tokens/s": 7956}),
        (["step 5 loss 2.31 tokens/s: 51,200"], 5, None, {"loss": 2.31, "tokens/s": 51200}),
        (["iter 5 loss=2.31 40 samples/sec"], 5, None, {"samples/s": 40}),
        ([MEGATRON], 20, 1000, {"loss": 7.25, "samples/s": 64}),
        ([MEGATRON + "actual seqlen:  1024 |"], 20, 1000, {"tokens/s": 65536}),
        (
            [
                "Loading checkpoint shards: 100%|██| 4/4 [00:03<00:00,  1.2it/s]",
                " 10%|█  | 5/50 [00:05<00:45,  1.00it/s]",
                "{'loss': 1.75, 'grad_norm': 0.5, 'learning_rate': 5e-05, 'epoch': 0.1}",
                " 50%|█  | 1/2 [00:01<00:01,  1.00it/s]",
                "{'eval_loss': 9.0, 'epoch': 0.1}",
            ],
            5,
            50,
            {"loss": 1.75},
        ),
        (
            [
                "[INFO] [logging.py:96:log_dist] [Rank 0] step=30, skipped=0, lr=[0.001], mom=[(0.9, 0.999)]",
                "[INFO] epoch=0/micro_step=30/global_step=30, RunningAvgSamplesPerSec=99.0, CurrSamplesPerSec=101.5",
            ],
            30,
            None,
            {"samples/s": 101.5},
        ),
        (["step 3 loss nan"], 3, None, {"loss": None}),
        (["1|10|Loss: 1.7553:  10%|█  | 10/100 [00:03<00:30,  3.00it/s]"], 10, 100, {"loss": 1.7553}),  # torchtune
        ([NEMO], 17, 99, {"loss": 11.03}),
        (["Epoch 0: :  10%|█ | 10/100 [00:10<01:30, reduced_train_loss=2.5, global_step=9]"], 10, 100, {"loss": 2.5}),
        ([TORCHTITAN], 4, None, {"loss": 7.62585, "tokens/s": 10050}),
        (["Training: 17it [00:03,  5.01it/s]"], 17, None, {}),
        (["17batch [1:00:03,  5.01s/batch, loss=0.5]"], 17, None, {"loss": 0.5}),
    ],
)
def test_trainers_are_read_as_they_are(lines, step, total, figures):
    ((last, planned, latest),) = read(*lines)
    assert (last, planned) == (step, total)
    assert latest.items() >= figures.items()


@pytest.mark.parametrize(
    "line",
    [
        "17it [00:03,  5.01it/s]",
        "Reading: 17it [00:03,  5.01it/s]",
        "Generating train split: 5000 examples [00:01, 4000.00 examples/s]",
        "train.parquet:  10%|█  | 10/100 [00:03<00:30,  3.00MB/s]",
        "Validation DataLoader 0: |   | 3/? [00:01<00:00,  3.00it/s, loss=0.5]",
    ],
)
def test_other_bars_are_no_training(line):
    assert not read(line)


def test_a_jobs_own_pattern_is_all_that_counts():
    pattern = r"Runde (?P<step>\d+) von (?P<total>\d+): (?P<loss>\S+)"
    assert read("Runde 4 von 9: 0.5", "step 7 loss 3", pattern=pattern) == [(4, 9, {"loss": 0.5})]


PIECES = ["step ", "loss ", "1e999", "nan", "9" * 30, "%|", "| ", "/", " [", "it/s]", "tokens/s ", ",", "0", "5", "{"]


@given(st.lists(st.lists(st.sampled_from([*PIECES, MEGATRON]), max_size=12).map("".join), max_size=8))
def test_any_log_gives_figures_that_json_can_carry(lines):
    assert json.loads(json.dumps(read(*lines), allow_nan=False)) is not None


@given(st.lists(st.floats(-1e6, 1e6) | st.just(float("nan")), min_size=1, max_size=300))
def test_a_long_series_stays_small_and_keeps_its_peak_and_its_nans(values):
    kept = series.empty()
    for step, value in enumerate(values):
        series.add(kept, series.row_of(1, step, step, {"loss": value}), limit=16)
    spreads, numbers = [row["values"]["loss"] for row in kept["rows"]], [each for each in values if each == each]
    assert len(spreads) <= 16
    assert sum(each["nans"] for each in spreads) == len(values) - len(numbers)
    assert max((each["high"] for each in spreads if each["weight"]), default=None) == max(numbers, default=None)


def segment(first, last):
    return {
        "first": dict(zip(("time", "step"), first, strict=True)),
        "last": dict(zip(("time", "step"), last, strict=True)),
        "wraps": False,
    }


def test_lost_time_is_laid_to_its_causes():
    spans = [
        goodput.Span(1, 105, 260, True, segment((120, 0), (220, 100))),
        goodput.Span(2, 270, 400, False, segment((290, 75), (395, 180))),
    ]
    seconds = goodput.account(0, 400, [(2, 102)], spans)
    assert seconds == {
        "queued": 100, "starting": 40, "training": 180, "redone": 25, "stalled": 40, "between attempts": 10,
        "finishing": 5,
    }  # fmt: skip
    assert goodput.goodput(seconds) == 0.6


MOMENT = st.tuples(st.floats(-50, 150), st.none() | st.integers(0, 99))


@given(st.lists(st.tuples(st.floats(-50, 150), st.floats(-50, 150), st.none() | st.builds(segment, MOMENT, MOMENT))))
def test_the_uses_add_up_to_the_whole_whatever_the_clocks_say(attempts):
    spans = [goodput.Span(at, began, ended, True, seen) for at, (began, ended, seen) in enumerate(attempts)]
    seconds = goodput.account(0, 100, [(3, 20)], spans)
    assert min(seconds.values()) > 0 and sum(seconds.values()) == pytest.approx(100, abs=1e-4)


def test_other_makers_gauges_are_read():
    rocm = '{"card0": {"GPU use (%)": "97", "VRAM Total Memory (B)": "200", "VRAM Total Used Memory (B)": "50"}}'
    npu = "| 0 910B3 | OK | 93.6  41  0 / 0 |\n| 0 | 0000:C1:00.0 | 72  0 / 0  1 / 4 |\n"
    for (device,), use in ((device_gauges.from_rocm_smi(rocm), 97), (device_gauges.from_npu_smi(npu), 72)):
        assert (device["use"], device["memory_used"] / device["memory_total"]) == (use, 0.25)


def test_256_nodes_fit_80_columns_with_the_odd_ones_in_view():
    def node(number):
        device = {"use": 0 if number == 200 else 95, "memory_used": 1, "memory_total": 2, "temperature": 60}
        lease = {"run": "gpt-abc123", "job": "gpt", "user": "ada", "slots": list(range(8)), "ticket": None}
        described = Node(f"gpu{number:03}", Login("198.51.100.1"), Place("inventory.yaml"))
        return NodeNow(described, None, {"cpu": 10, "net_in": 2e10, "net_out": 2e10}, [lease], [device] * 8)

    nodes = {f"gpu{number:03}": node(number) for number in range(256)}
    nodes["gpu131"] = NodeNow(nodes["gpu131"].node, "cannot connect")
    lines = [line.plain for line in frame(SimpleNamespace(nodes=nodes, runs=[], problem=None), 80, 24)]
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert sum(sum(map(line.count, "▁█x")) for line in lines[2:6]) == 256
    assert lines[8].startswith("gpu131") and "cannot connect" in lines[8]
    assert lines[9].startswith("gpu200") and "0-7 ada:gpt-abc123" in lines[9]
