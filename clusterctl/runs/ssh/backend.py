"""The Backend for nodes that the controller logs in to itself."""

from collections.abc import AsyncGenerator

from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.runs.ssh import watch
from clusterctl.runs.ssh.drain import drain as drain
from clusterctl.runs.ssh.stop import stop_run as stop_run
from clusterctl.runs.status.view import RunStatus

CAN_KEEP_AGENTS = True
list_runs, refresh = watch.list_runs, watch.refresh


def changes(fleet: Fleet, run: RunStatus) -> AsyncGenerator[RunStatus, None]:
    return watch.watch(fleet, run.spec, run.hosts, run.unreachable)


def record_holders(fleet: Fleet, run: RunStatus) -> list[Node]:
    return [run.hosts[name] for name in run.node_views]


async def release(fleet: Fleet, run: RunStatus) -> dict[str, NodeError]:
    return {}  # Its slots were freed when its processes ended.
