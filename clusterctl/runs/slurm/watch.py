"""Finding and following runs through the login node."""

import asyncio
import time
from collections.abc import AsyncGenerator
from dataclasses import replace

from clusterctl.errors import ClusterctlError, Gone, NodeError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.node.run.slurm import client
from clusterctl.runs.slurm.states import reason_in_words, run_of
from clusterctl.runs.status.view import Run

_POLL_SECONDS = 0.4
_RETRY_SECONDS = 2.0


async def list_runs(fleet: Fleet) -> list[Run]:
    login = fleet.inventory.nodes[0]
    looks = await fleet.each([login], lambda session: session.call(client.look_at_all, fleet.inventory.work_root))
    runs = [_explained(run_of(look, login, time.time())) for look in looks.require_all()[login.name]]
    return sorted(runs, key=lambda run: run.spec["launched"])


def _explained(run: Run) -> Run:
    assert run.slurm
    return (
        replace(run, slurm=run.slurm._replace(waits_for=reason_in_words(run.slurm.reason)))
        if run.state == "queued"
        else run
    )


async def look_at(fleet: Fleet, record: str) -> Run:
    login = fleet.inventory.nodes[0]
    if not (look := await (await fleet.session(login)).call(client.look, record)):
        raise ClusterctlError(f"the records at {record} have been removed")
    return _explained(run_of(look, login, time.time()))


async def watch(fleet: Fleet, run: Run) -> AsyncGenerator[Run, None]:
    """A login node that is lost, or a Slurm that is being restarted, is asked again."""
    assert run.slurm
    record, login = run.slurm.record, fleet.inventory.nodes[0].name
    while True:
        try:
            yield (run := await look_at(fleet, record))
            await asyncio.sleep(_POLL_SECONDS)
        except Gone as error:
            raise NodesFailed({login: error}) from None
        except NodeError as error:
            yield replace(run, warnings=[f"{login}: {error.problem}; trying again"])
            await asyncio.sleep(_RETRY_SECONDS)


async def stop(fleet: Fleet, record: str, grace: float | None) -> dict[str, NodeError]:
    return (await fleet.each(fleet.inventory.nodes, lambda session: session.call(client.stop, record, grace))).errors
