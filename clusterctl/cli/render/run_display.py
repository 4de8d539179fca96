"""A run's status, and the messages at its start and end."""

from collections import defaultdict
from collections.abc import Callable

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.runs.status.describe import duration_text, failure_lines, local_time, past_text, size_text
from clusterctl.runs.status.view import RunState, RunStatus

_STYLES = {
    RunState.SUCCEEDED: "green",
    RunState.RUNNING: "cyan",
    RunState.STARTING: "cyan",
    RunState.FAILED: "bold red",
    RunState.LOST: "bold red",
}
_SHOWN_ATTEMPTS = 5

Command = Callable[[str], str]  # Makes a command line to suggest.


def state_text(run: RunStatus) -> Text:
    return Text(run.state, _STYLES.get(run.state, "yellow"))


def _checkpoint_text(run: RunStatus) -> str | None:
    newest, safe = (run.as_json()[key] for key in ("checkpoint", "safe_checkpoint"))
    if not newest or run.state == RunState.SUCCEEDED:
        return None
    return terminal.printable(f"{newest} ({'safe' if safe == newest else f'{safe} is safe' if safe else 'not copied'})")


def _upload_text(run: RunStatus) -> str | None:
    uploads = run.uploads
    if not uploads.pending or run.is_over:
        return uploads.uploaded and terminal.printable(uploads.uploaded)
    waiting = f"the run ends once {uploads.pending} is" if uploads.is_last_awaited else f"{uploads.pending} is next"
    return terminal.printable(f"{uploads.uploaded or 'none yet'} ({waiting})")


def print_status(run: RunStatus, command: Command) -> None:
    folders = defaultdict(list)
    for name, workdir in run.workdirs().items():
        folders[workdir].append(name)
    rows: list[tuple[str, terminal.Cell]] = [
        ("run", run.id),
        ("state", state_text(run)),
        *(("" if at else "waits for", reason) for at, reason in enumerate(run.waits_for)),
        *([("gives up", local_time(run.waiting["until"]))] if run.waiting and run.waiting["until"] else []),
        *([("slurm", f"job {run.slurm.id}, {run.slurm.state}")] if run.slurm and run.slurm.id else []),
        *([("step", run.step)] if run.step else []),
        ("ranks", f"{size_text(run)}, by {run.spec['launcher']}"),
        *([("spares", nodeset.fold(run.spares))] if run.spares else []),
        *([("attempt", str(run.attempt))] if run.attempt > 1 else []),
        *([("checkpoint", saved)] if (saved := _checkpoint_text(run)) else []),
        *([("uploaded", uploaded)] if (uploaded := _upload_text(run)) else []),
        ("launched", local_time(run.spec["created"])),
        ("time", duration_text(run)),
        *(("workdir", f"{nodeset.fold(names)}:{workdir}") for workdir, names in folders.items()),
    ]
    rows += [("" if at else "earlier", past_text(past)) for at, past in enumerate(run.history[-_SHOWN_ATTEMPTS:])]
    terminal.print_table((), rows)
    if lines := failure_lines(run, command):
        terminal.out.print(Text("\n".join(["", *lines])))
    for warning in run.warnings:
        terminal.warn(warning)


def announce_start(run: RunStatus) -> None:
    if run.started:
        again = f", attempt {run.attempt}" if run.attempt > 1 else ""
        spares = f"; spare: {nodeset.fold(run.spares)}" if run.spares else ""
        terminal.say(f"Started {run.id}{again}: {size_text(run)}{spares}.")
    elif run.state == RunState.QUEUED:
        terminal.say("\n  ".join([f"Queued {run.id}: {size_text(run)}.", *run.waits_for]))


def announce_end(run: RunStatus, command: Command) -> None:
    after = f" after {duration_text(run)}" if run.started and run.ended else ""
    verb = "was " if run.state in (RunState.STOPPED, RunState.LOST) else ""
    attempt = f", in attempt {run.attempt}" if run.attempt > 1 else ""
    terminal.tell(Text.assemble(f"{run.id} {verb}", state_text(run), f"{after}{attempt}."))
    if run.uploads.uploaded and not run.uploads.pending and not run.uploads.is_last_awaited:
        terminal.say(terminal.printable(f"Its last checkpoint, {run.uploads.uploaded}, is uploaded."))
    if lines := failure_lines(run, command):
        terminal.say("\n".join(lines))
        if run.cause and run.cause["rank"] is not None:
            suggested = command(f"logs {run.id} --rank {run.cause['rank']}")
            terminal.say(f"All of that rank's output: {suggested}")
    for warning in run.warnings:
        terminal.warn(warning)
