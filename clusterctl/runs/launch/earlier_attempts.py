"""What a restart takes over from the run so far: its history, and the work that need not be done again."""

import posixpath
from collections.abc import Collection
from typing import Any

from clusterctl.node.run.model.plan import Program
from clusterctl.node.run.model.spec import PastAttempt, Spec
from clusterctl.runs.job.model import Facts, Job
from clusterctl.runs.planning.plan import Past
from clusterctl.runs.status.view import RunState, RunStatus

_OF_THE_RANKS = ("command", "launcher_args", "env", "prepend", "source", "files", "before")


def past_of(run: RunStatus, spec: Spec, old: Job, new: Job, edited: Collection[str], retrain: bool) -> Past:
    """`spec` is that of a node that trained. `edited` has the files of the code that the restart changes."""
    has_failed = run.state == RunState.WAITING and run.coordinator_status and run.coordinator_status["has_failed"]
    cause = run.cause if has_failed or run.state in (RunState.FAILED, RunState.LOST) else None
    words = {RunState.UNKNOWN: run.state, RunState.WAITING: "the run was waiting for nodes"}
    last: PastAttempt = {
        "attempt": run.attempt,
        "workers": run.workers,
        "kind": cause["kind"] if cause else run.state,
        "node": cause["node"] if cause else None,
        "message": cause["message"] if cause else words.get(run.state, f"the run had {run.state}"),
    }
    if changed := _changed_variables(old, new):
        last["changed"] = changed
    after_done = None if retrain else run.after_done
    if after_done is not None:
        facts = _facts(run, spec)
        after_done = _steps_kept(after_done, old.program(facts), new.program(facts), edited)
    return Past(
        run.spec["created"],
        run.next_attempt,
        [*run.history, last],
        list(dict.fromkeys((*run.spec["former_members"], *run.spec["members"], *run.node_views))),
        after_done,
        has_result=run.state == RunState.SUCCEEDED or (run.after_done is not None and after_done is None),
    )


def _changed_variables(old: Job, new: Job) -> dict[str, list[Any]]:
    """As written, and not the inventory's, which may hold passwords."""
    before, after = (
        {**job.written.mapping("vars"), **{k: str(v) for k, v in job.settings.items()}} for job in (old, new)
    )
    return {str(name): [before.get(name), value] for name, value in after.items() if before.get(name) != value}


def _facts(run: RunStatus, spec: Spec) -> Facts:
    """The same for both versions of the job, so that only what the user has changed differs."""
    assert spec["node_template"]
    procs = [spec["compute_nodes"][name]["procs"] for name in spec["workers"]]
    return {
        "world_size": run.world_size,
        "nnodes": len(run.workers),
        "node_rank": 0,
        "master_addr": spec["master_address"],
        "procs_per_node": procs[0],
        "even_nodes": len(set(procs)) == 1,
        "accelerator": spec["node_template"]["accelerator"],
        "node": run.workers[0],
        "run_id": run.id,
        "workdir": spec["node_template"]["workdir"],
        "home": "/",
    }


def _steps_kept(done: int, old: Program, new: Program, edited: Collection[str]) -> int | None:
    """How many of the steps after the ranks need not run again. None if the ranks must."""

    def is_edited(command: list[str]) -> bool:
        return any(posixpath.normpath(word) in edited for word in command)

    if is_edited(new["command"]) or any(old.get(key) != new.get(key) for key in _OF_THE_RANKS):
        return None
    pairs = zip(old["after"][:done], new["after"], strict=False)
    return next(
        (number for number, (was, now) in enumerate(pairs) if was != now or is_edited(now["command"])),
        min(done, len(new["after"])),
    )
