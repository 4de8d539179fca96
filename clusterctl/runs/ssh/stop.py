"""Stopping a run."""

from collections.abc import Callable, Iterable

from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.control import lifecycle
from clusterctl.node.run.record import succession
from clusterctl.runs.status.view import RunStatus
from clusterctl.session.remote import Session


async def stop_run(
    fleet: Fleet, run: RunStatus, grace: float | None, force: bool = False, is_restart: bool = False
) -> dict[str, NodeError]:
    """Returns the nodes where something of it may be left. With `force`, the silent ones are taken to be off.

    A later launch of the run, which someone else may be starting, is spared.
    """
    first = run.spec["first_attempt"]
    errors = await stop_on(
        fleet, run.reachable.values(), run.id, grace, lambda seen: seen["first_attempt"] <= first, is_restart
    )
    if run.unreachable or errors:
        off = list(run.unreachable) if force else []
        stopped = (run.hosts[name] for name in run.node_views if run.hosts[name].name not in errors)
        errors |= (await fleet.call(stopped, succession.note_stop, run.id, off)).errors
    return errors if force else {**run.unreachable, **errors}


async def stop_on(
    fleet: Fleet,
    nodes: Iterable[Node],
    run_id: str,
    grace: float | None,
    only_if: Callable[[lifecycle.Launch], bool] | None = None,
    is_restart: bool = False,
) -> dict[str, NodeError]:
    """Returns when nothing of the run is left, except on the nodes that are returned. No grace means the job's.

    `only_if` is given the launch that a node has, so that someone else's restart can be spared.
    """

    async def stop(session: Session) -> None:
        if only_if and not only_if(await session.call(lifecycle.latest_launch, run_id)):
            return
        await session.call(lifecycle.request_stop, run_id, grace, is_restart)
        await session.call(lifecycle.await_stop, run_id)

    return (await fleet.each(nodes, stop)).errors
