"""Finding the run that a command is about, and describing it."""

import time
from collections import defaultdict
from collections.abc import Callable

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli import options, terminal
from clusterctl.cli.render.failure_report import report_lines
from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet
from clusterctl.node.run.model.spec import PastAttempt
from clusterctl.runs.ssh.watch import await_revival, list_runs
from clusterctl.runs.status.last_launch import refuse_if_hidden
from clusterctl.runs.status.view import NoSuchRun, Run, pick
from clusterctl.units import counted, format_duration

_STYLES = {
    "succeeded": "green",
    "running": "cyan",
    "starting": "cyan",
    "failed": "bold red",
    "lost": "bold red",
}
_SHOWN_ATTEMPTS = 5


async def list_and_warn(fleet: Fleet) -> tuple[list[Run], dict[str, NodeError]]:
    runs, silent = await list_runs(fleet)
    terminal.warn_of_nodes(silent)
    return runs, silent


async def find_runs(fleet: Fleet) -> list[Run]:
    runs, _ = await list_and_warn(fleet)
    return runs


async def find_run(fleet: Fleet, wanted: str | None, choose: Callable[[list[Run], str | None], Run] = pick) -> Run:
    runs, silent = await list_and_warn(fleet)
    refuse_if_hidden(fleet.inventory, runs, silent, wanted)
    try:
        run = choose(runs, wanted)
    except NoSuchRun as error:
        if silent:
            raise ClusterctlError(f"{error.problem} on the nodes that answered", error.fix) from None
        raise
    terminal.warn_of_nodes({name: error for name, error in run.unreachable.items() if name not in run.hosts})
    return run


async def outwait_cut(fleet: Fleet, run: Run) -> Run:
    if not run.may_revive:
        return run
    terminal.say(f"Waiting, in case {run.spec['coordinator']} is only cut off ...")
    return await await_revival(fleet, run)


def state_text(run: Run) -> Text:
    return Text(run.state, _STYLES.get(run.state, "yellow"))


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def duration_text(run: Run) -> str:
    end = run.ended if run.is_over or run.state == "unknown" else time.time()
    return format_duration(end - run.started) if run.started and end else "-"


def size_text(run: Run) -> str:
    return f"{counted(run.world_size, 'rank')} on {nodes_text(run)}"


def nodes_text(run: Run) -> str:
    return counted(len(run.workers), "node") if run.is_unplaced else nodeset.fold(run.workers)


def _past_text(past: PastAttempt) -> str:
    changes = ", ".join(
        f"{name}={'(unset)' if old is None else old} (then {new})"
        for name, (old, new) in past.get("changed", {}).items()
    )
    text = f"{past['attempt']}: " + (f"{past['node']}: " if past["node"] else "") + past["message"]
    return terminal.printable(f"{text}, with {changes}" if changes else text)


def _checkpoint_text(run: Run) -> str | None:
    newest, safe = (run.as_json()[key] for key in ("checkpoint", "safe_checkpoint"))
    if not newest or run.state == "succeeded":
        return None
    return terminal.printable(f"{newest} ({'safe' if safe == newest else f'{safe} is safe' if safe else 'not copied'})")


def print_status(run: Run) -> None:
    folders = defaultdict(list)
    for name, workdir in run.workdirs().items():
        folders[workdir].append(name)
    rows: list[tuple[str, terminal.Cell]] = [
        ("run", run.id),
        ("state", state_text(run)),
        *(("" if at else "waits for", reason) for at, reason in enumerate(run.waits_for)),
        *([("slurm", f"job {run.slurm.id}, {run.slurm.state}")] if run.slurm and run.slurm.id else []),
        *([("step", run.step)] if run.step else []),
        ("ranks", f"{size_text(run)}, by {run.spec['launcher']}"),
        *([("spares", nodeset.fold(run.spares))] if run.spares else []),
        *([("attempt", str(run.attempt))] if run.attempt > 1 else []),
        *([("checkpoint", saved)] if (saved := _checkpoint_text(run)) else []),
        ("launched", local_time(run.spec["created"])),
        ("time", duration_text(run)),
        *(("workdir", f"{nodeset.fold(names)}:{workdir}") for workdir, names in folders.items()),
    ]
    rows += [("" if at else "earlier", _past_text(past)) for at, past in enumerate(run.history[-_SHOWN_ATTEMPTS:])]
    terminal.print_table((), rows)
    if lines := _failure_lines(run, with_tail=True):
        terminal.out.print(Text("\n".join(["", *lines])))
    for warning in run.warnings:
        terminal.warn(warning)


def _failure_lines(run: Run, with_tail: bool) -> list[str]:
    """Not of a failure that the run got over, which its history has."""
    is_past = run.history and run.cause and run.history[-1]["message"] == run.cause["message"]
    if not run.cause or (is_past and run.state not in ("failed", "lost")) or run.state in ("stopped", "succeeded"):
        return []
    reason = [f"It was not restarted: {run.not_restarted}."] if run.not_restarted else []
    if run.after_done is not None and run.is_over:
        reason.append(
            f"Its ranks had finished. To run only the steps that are left: {options.follow_up(f'restart {run.id}')}"
        )
    return [*report_lines(run.cause, with_tail), *reason]


def announce_end(run: Run, with_tail: bool = True) -> None:
    after = f" after {duration_text(run)}" if run.started and run.ended else ""
    verb = "was " if run.state in ("stopped", "lost") else ""
    attempt = f", in attempt {run.attempt}" if run.attempt > 1 else ""
    terminal.tell(Text.assemble(f"{run.id} {verb}", state_text(run), f"{after}{attempt}."))
    if lines := _failure_lines(run, with_tail):
        terminal.say("\n".join(lines))
        if run.cause and run.cause["rank"] is not None:
            command = options.follow_up(f"logs {run.id} --rank {run.cause['rank']}")
            terminal.say(f"All of that rank's output: {command}")
    for warning in run.warnings:
        terminal.warn(warning)


def announce_detached(run_id: str) -> None:
    terminal.say(
        f"\n{run_id} goes on without you.\n"
        f"  Follow it again: {options.follow_up(f'logs {run_id} --follow')}\n"
        f"  Stop it:         {options.follow_up(f'stop {run_id}')}"
    )


class News:
    """While a run is watched, says each new thing once."""

    def __init__(self, run: Run) -> None:
        self._unreachable = set(run.unreachable) & set(run.hosts)
        self._warnings: set[str] = set()
        self._attempt = run.attempt
        self._is_queued = run.is_unplaced

    def __call__(self, run: Run) -> None:
        if self._is_queued and not run.is_unplaced:
            terminal.say(f"Its turn has come: {size_text(run)}.")
            self._is_queued = False
        if run.attempt > self._attempt:
            for past in (each for each in run.history if each["attempt"] >= self._attempt):
                terminal.warn(f"attempt {_past_text(past)}")
            terminal.say(f"Attempt {run.attempt}: {size_text(run)}.")
            self._attempt = run.attempt
        if gone := [name for name in run.unreachable if name not in self._unreachable]:
            terminal.warn(f"{nodeset.fold(gone)}: out of reach; trying again")
        if back := [name for name in run.node_views if name in self._unreachable]:
            terminal.say(f"{nodeset.fold(back)}: connected again")
        self._unreachable = (self._unreachable | set(gone)) - set(back)
        for warning in run.warnings:
            if warning not in self._warnings and not run.is_over:
                terminal.warn(warning)
        self._warnings = set(run.warnings)
