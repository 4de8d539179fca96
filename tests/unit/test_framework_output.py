"""Progress, NaN and blame, on what real frameworks printed. tests/fixtures/frameworks/record.py made the recordings."""

import json
from types import SimpleNamespace

import pytest

from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.logs.lines import LineCutter
from clusterctl.node.run.logs.logfile import LINE, PROGRESS
from clusterctl.node.run.logs.progress_lines import shortfall
from clusterctl.node.run.logs.recorder import REDRAW_SECONDS, TAIL_LINES
from clusterctl.node.run.metrics import progress
from clusterctl.node.run.metrics.nan_watch import NanWatch
from clusterctl.runs.job.signatures import built_in_signatures
from harness import FIXTURES

KNOWN = built_in_signatures()


def replayed(name):
    """As the recorder passes output on: whole lines at once, and a bar's state now and then."""
    run = SimpleNamespace(progress=progress.fresh(), nan=NanWatch(None), tails={}, codes={})
    cutters, drawn_at = {}, {}

    def store(at, rank, kind, text):
        run.nan.feed(rank, text, at)
        records = (b"%.2f 1 %d %s %s\n" % (at, rank or 0, kind, line) for line in text.splitlines())
        progress.take_records(run.progress, b"".join(records))

    for line in (FIXTURES / f"frameworks/{name}.jsonl").read_text().splitlines():
        at, rank, event = json.loads(line)
        cutter = cutters.setdefault(rank, LineCutter())
        if cutter.is_redrawing and at - drawn_at.get(rank, 0) >= REDRAW_SECONDS:
            drawn_at[rank] = at
            store(at, rank, PROGRESS, cutter.unfinished())
        if isinstance(event, int):
            run.codes[rank] = event
        if lines := cutter.finish() if isinstance(event, int) else cutter.feed(event.encode()):
            store(at, rank, LINE, lines)
            run.tails[rank] = [*run.tails.get(rank, []), *lines.decode().splitlines()][-TAIL_LINES:]
    return run


@pytest.mark.parametrize(
    ("name", "step", "total", "figures"),
    [
        ("trainer.trains", 12, 12, {"loss", "steps/s"}),
        ("lightning-tqdm.trains", 6, 6, {"loss", "steps/s"}),
        ("lightning-tqdm.streams", 12, None, {"loss", "steps/s"}),
        ("lightning-rich.trains", 6, 6, set()),
        ("lightning-rich-live.trains", 6, 6, {"loss", "steps/s"}),
        ("lightning-rich-live.streams", 12, None, {"loss", "steps/s"}),
        ("accelerate.trains", 12, 12, {"loss", "steps/s"}),
        ("deepspeed-info.trains", 12, None, {"samples/s", "steps/s"}),
    ],
)
def test_a_healthy_run_shows_its_progress_and_nothing_else(name, step, total, figures):
    run = replayed(name)
    (segment,) = run.progress["segments"]
    assert (segment["last"]["step"], segment["total"], set(segment["latest"])) == (step, total, figures)
    assert not (segment["first_nan"] or run.nan.first or run.nan.streaks or any(run.codes.values()))
    for rank, tail in run.tails.items():
        assert not shortfall(tail, None) and not root_cause.clean_exit_cause("a", rank, tail, KNOWN)


@pytest.mark.parametrize("framework", ["trainer", "lightning-tqdm", "lightning-rich-live", "accelerate", "deepspeed"])
def test_a_run_that_diverges_exits_with_0_and_is_caught(framework):
    run = replayed(f"{framework}.diverges")
    assert not any(run.codes.values()) and run.nan.persistent(has_ended=True)
    (segment,) = run.progress["segments"]
    assert segment["latest"]["loss"] is None and segment["first_nan"]["step"] in range(
        4, 9
    )  # It turns at 6, and a bar is stored only now and then.


def test_an_overflow_that_deepspeed_skips_is_survived():
    run = replayed("deepspeed.overflows")
    (segment,) = run.progress["segments"]
    assert (segment["first_nan"]["step"], segment["last"]["step"]) == (6, 12) and not run.nan.streaks


def test_deepspeed_prints_no_steps_by_default_and_nothing_is_taken_for_one():
    assert not replayed("deepspeed.trains").progress["segments"]


def test_the_one_bar_that_rich_draws_into_a_pipe_is_enough_for_a_warning():
    nan = replayed("lightning-rich.diverges").nan
    assert "train_loss_step: nan" in nan.streaks[0].first_line and not nan.persistent(has_ended=True)


@pytest.mark.parametrize(
    ("name", "kind", "restartable"),
    [
        *(
            (f"{framework}.fails", "host_memory", False)
            for framework in (
                "trainer",
                "lightning-tqdm",
                "lightning-rich",
                "lightning-rich-live",
                "accelerate",
                "deepspeed",
            )
        ),
        ("accelerate.unused", "unused_parameters", False),
        ("accelerate.damaged", "checkpoint_damaged", True),
    ],
)
def test_the_rank_at_fault_is_blamed_though_its_peer_reports_first(name, kind, restartable):
    run = replayed(name)
    failures = [root_cause.exit_cause("a", rank, run.codes[rank], run.tails[rank], KNOWN) for rank in sorted(run.codes)]
    cause = root_cause.likeliest(reversed(failures))
    assert (cause["kind"], cause["restartable"]) == (kind, restartable)
    if name.endswith("fails"):
        assert (cause["rank"], cause["echoes"]["ranks"]) == (0, "1")


@pytest.mark.parametrize(("framework", "rank"), [("accelerate", None), ("deepspeed", 0)])
def test_the_cause_is_found_under_the_frameworks_own_launcher(framework, rank):
    run = replayed(f"{framework}.fails.launcher")
    cause = root_cause.script_cause("a", run.codes[None], run.tails[None], KNOWN)
    assert (cause["kind"], cause["rank"], cause["restartable"]) == ("host_memory", rank, False)
    assert "train.py" in str(cause["tail"]) and "launch.py" not in str(cause["tail"])


def test_a_traceback_that_begins_on_a_bars_line_names_its_rank_in_mixed_output():
    tails = replayed("lightning-tqdm.fails").tails
    cause = root_cause.script_cause("a", 1, tails[1][-90:] + tails[0], KNOWN)
    assert (cause["kind"], cause["rank"]) == ("host_memory", 0)
