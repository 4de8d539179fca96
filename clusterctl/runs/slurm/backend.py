"""The Backend for a Slurm cluster, of which the controller reaches only the login node."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

from clusterctl.errors import BadInput, ClusterctlError, Gone, NodeError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.model import Node
from clusterctl.node.run.slurm import client
from clusterctl.runs.slurm.states import run_of
from clusterctl.runs.status.view import RunStatus

CAN_KEEP_AGENTS = False  # An agent remembers for some seconds what Slurm has answered.
_POLL_SECONDS = 0.4
_RETRY_SECONDS = 2.0


async def list_runs(
    fleet: Fleet, silent: Mapping[str, NodeError] | None = None
) -> tuple[list[RunStatus], dict[str, NodeError]]:
    login = fleet.inventory.nodes[0]
    looks = await fleet.call([login], client.view_jobs, fleet.inventory.work_root)
    runs = [run_of(look, login, time.time()) for look in looks.require_all()[login.name]]
    return sorted(runs, key=lambda run: run.spec["launched"]), {}


async def look_at(fleet: Fleet, record: str) -> RunStatus:
    login = fleet.inventory.nodes[0]
    if not (look := await (await fleet.session(login)).call(client.view_job, record)):
        raise ClusterctlError(f"the records at {record} have been removed")
    return run_of(look, login, time.time())


async def refresh(fleet: Fleet, run: RunStatus) -> RunStatus:
    return await look_at(fleet, run.record)


async def changes(fleet: Fleet, run: RunStatus) -> AsyncGenerator[RunStatus, None]:
    """A login node that is lost, or a Slurm that is being restarted, is asked again."""
    login = fleet.inventory.nodes[0].name
    while True:
        try:
            yield (run := await refresh(fleet, run))
            await asyncio.sleep(_POLL_SECONDS)
        except Gone as error:
            raise NodesFailed({login: error}) from None
        except NodeError as error:
            yield replace(run, warnings=[f"{login}: {error.problem}; trying again"])
            await asyncio.sleep(_RETRY_SECONDS)


async def stop(fleet: Fleet, record: str, grace: float | None) -> dict[str, NodeError]:
    return (await fleet.call(fleet.inventory.nodes, client.stop, record, grace)).errors


async def stop_run(fleet: Fleet, run: RunStatus, grace: float | None, force: bool) -> dict[str, NodeError]:
    return await stop(fleet, run.record, grace)


async def release(fleet: Fleet, run: RunStatus) -> dict[str, NodeError]:
    return await stop(fleet, run.record, grace=0)  # Slurm may still be ending its job.


def record_holders(fleet: Fleet, run: RunStatus) -> list[Node]:
    return list(fleet.inventory.nodes)


async def drain(fleet: Fleet, names: Sequence[str], reason: str | None) -> NoReturn:
    raise BadInput("Slurm drains its own nodes", "Use: scontrol update NodeName=NODE State=DRAIN Reason=WHY")
