"""Bringing back what a run made."""

from pathlib import Path

from clusterctl.errors import ClusterctlError
from clusterctl.fleet import NodesFailed
from clusterctl.runs.outputs import default_folder, gather, set_earlier_aside
from clusterctl.runs.status.view import RunState, RunStatus
from clusterctl.service.core import Service
from clusterctl.service.runs import find_run
from clusterctl.transfer.ends import Watcher


async def outputs(service: Service, wanted: str | None, folder: Path | None, watcher: Watcher) -> list[str]:
    run = await find_run(service, wanted)
    if not run.unreachable and not any(each["outputs"] for each in run.node_views.values()):
        fix = "List them under 'outputs' in the job. 'clusterctl pull' brings back any file."
        raise ClusterctlError(f"the job of {run.id} names no outputs", fix)
    if run.state != RunState.SUCCEEDED:
        service.warn(f"{run.id} has not succeeded (it is {run.state}), so its outputs may be unfinished")
    return await gather_outputs(service, run, folder, watcher)


async def gather_outputs(service: Service, run: RunStatus, folder: Path | None, watcher: Watcher) -> list[str]:
    """Gives their paths here."""
    if not folder and (aside := set_earlier_aside(run, default_folder(run))):
        service.say(f"The result that was fetched before the run trained on is now in {aside}.")
    gathered = await gather(service.fleet, run, folder or default_folder(run), watcher)
    for warning in gathered.warnings:
        service.warn(warning)
    if gathered.errors:
        raise NodesFailed(gathered.errors)
    return gathered.paths
