import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.run.metrics.loss_lines import read_loss
from clusterctl.node.run.metrics.nan_watch import NanWatch

MEGATRON = (
    " iteration {step}/ 500 | elapsed time per iteration (ms): 91.2 |{loss} loss scale: 4096.0 |"
    " grad norm: {norm} | number of skipped iterations: {skipped} | number of nan iterations: {nans} |"
)


def megatron(loss=" lm loss: 1.0E+01 |", norm="1.2", skipped=0, nans=0):
    return MEGATRON.replace("{step}", "#").format(loss=loss, norm=norm, skipped=skipped, nans=nans)


def fed(lines, seconds_apart=5.0, pattern=None):
    watch = NanWatch(pattern)
    for step, line in enumerate(lines):
        watch.feed(0, line.replace("#", str(step)).encode() + b"\n", step * seconds_apart)
    return watch


@pytest.mark.parametrize(
    "line",
    [
        "step #/200  loss nan  tokens/s 5",
        "step # loss inf",
        "{'loss': nan, 'epoch': 0.1}",
        "{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 1e-05}",
        "{'loss': '0', 'grad_norm': 'nan'}",
        "train_loss=NaN",
        "epoch 1 batch # \x1b[31mloss: tensor(nan, device='cuda:0')",
        "step # loss: nan | aux_loss: 0.01 | loss_scale: 1",
        "step # cross_entropy_loss: nan",
        "step # loss nan overflow 0",
        "epoch # val acc 0.1 train loss nan",
        "[test-run] step # loss nan",
        "epoch # iter 0 loss nan",
        '{"step": #, "loss": NaN}',
        megatron(loss="", skipped=2, nans=2),
        megatron(loss=""),
        megatron(loss=" lm loss: NAN |"),
    ],
)
def test_a_loss_that_stays_nan(line):
    before = ["train_loss=2.5"] if "=" in line else [] if "entropy" in line else ["loss 2.5"]
    assert fed(before + [line] * 10).persistent(has_ended=False)
    assert fed(before + [line] * 2).persistent(has_ended=True)
    assert not fed(before + [line] * 9).persistent(has_ended=False)
    assert not fed([*before, line]).persistent(has_ended=True)


@pytest.mark.parametrize("line", ["step # loss nan", "{'loss': 0.0, 'grad_norm': nan, 'epoch': 0.1}"])
@pytest.mark.parametrize(
    "summary", ["wandb: train/loss 0", "  train_loss = 0.1", "{'train_runtime': 1, 'train_loss': 0.1}"]
)
def test_a_loss_that_was_never_finite_fails_the_run_whatever_its_summary_says(line, summary):
    assert fed([line, line, summary]).persistent(has_ended=True)


def test_a_loss_that_is_really_zero_may_overflow_at_first():
    assert not fed(["{'loss': 0.0, 'grad_norm': nan}"] * 25).persistent(has_ended=False)


@pytest.mark.parametrize(
    "lines",
    [
        [megatron()],
        [megatron(skipped=1, nans=1)],
        [megatron(loss="", skipped=1)],
        ["check_for_nan_in_loss_and_grad .... True"],
        ["loss nanogpt"],
        ["best loss: inf", "best_loss=inf"],
        ["{'eval_loss': nan, 'epoch': 1}"],
        ["validation loss at iteration # | lm loss value: NAN |"],
        ["Skipping batch #, loss=nan"],
        ["step # loss 2.5", "aux_loss nan"],
        ["step # loss 2.5 avg_loss nan"],
        ["step # | best train loss: inf | loss: 0.091"],
        ["epoch # ce 0.3 | min loss: inf", "it # lowest loss inf", "step # best dev loss: inf"],
        ["loss_clip: inf", "target_loss: -inf", "max_ce_loss: inf", "stop_loss: inf", "loss: inf"],
        ["step # aux_loss: nan ce_loss: 1.2", "step # loss_ctc=inf loss_att=1.2"],
        ["step # avg_loss nan batch_loss 0.4"],
        ["step # loss 0.4 max_grad_norm=inf"],
        ["step # loss 0.3", "dev loss: nan", "holdout loss: nan"],
        ["step #: train loss 1.2, val loss nan"],
        ["step # loss: inf-norm 0.3"],
        [megatron(loss=" reward: 0.5 |")],
        ["step 7 loss nan"],  # Many ranks, of one step.
    ],
)
def test_other_lines_fail_no_run(lines):
    assert not fed(lines * 200).persistent(has_ended=True)


def test_a_nan_in_an_evaluation_is_a_warning():
    assert fed(["validation loss at iteration 9 | lm loss value: NAN |"]).harmless_nan
    assert not fed(["val_loss=nan", "val_loss=2.0"]).harmless_nan


@pytest.mark.parametrize("line", ["{'loss': 1.5, 'grad_norm': nan}", megatron(norm="nan")])
def test_a_gradient_may_overflow_while_the_loss_scale_settles(line):
    settling = fed([line] * 25)
    assert not settling.first and not settling.persistent(has_ended=True)
    assert fed([line] * 50).persistent(has_ended=False)


def test_a_burst_of_reports_is_no_streak_until_it_has_lasted():
    assert not fed(["loss 1"] + ["loss nan"] * 64, seconds_apart=0.01).persistent(has_ended=False)


def test_a_bar_shows_one_overflow_for_many_redraws():
    bar = "Epoch 0:  10%|=  | #/900 [00:03<00:27, 9.1it/s, loss=nan]"
    assert [bool(fed([bar] * count).persistent(has_ended=False)) for count in (50, 120)] == [False, True]


def test_the_jobs_own_pattern_decides_what_the_loss_is():
    pattern = re.compile(r"nll (?P<loss>\S+)")
    assert fed(["nll nan", "loss 1.0"] * 10, pattern=pattern).persistent(has_ended=False)


@given(st.lists(st.booleans(), max_size=40), st.integers(1, 8))
def test_the_streak_is_the_nans_since_the_last_finite_loss_however_the_lines_are_read(are_nan, at_once):
    lines = [f"step {step} loss {'nan' if is_nan else 1.5}\n" for step, is_nan in enumerate(are_nan)]
    watch = NanWatch(None)
    for start in range(0, len(lines), at_once):
        watch.feed(0, "".join(lines[start : start + at_once]).encode(), start)
    assert sum(each.reports for each in watch.streaks.values()) == [*reversed(are_nan), False].index(False)


@given(st.lists(st.sampled_from(["loss", "nan", "inf", "grad_norm", "1e999", "val", " ", ":", "-", ".", "0", "é"])))
def test_any_line_can_be_read(words):
    reading = read_loss("".join(words))
    assert reading is None or "loss" in words
