"""Tasks with `async`: they run detached on the node, so they outlast a connection."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from clusterctl.errors import Gone, Unreachable
from clusterctl.node.modules.commands import jobs
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call

# The node ends a job at its limit. This much longer is allowed for its result to arrive.
_GRACE_SECONDS = 30


async def start(
    call: Call, function: Callable[..., Any], arguments: dict[str, Any], limit: int, watched: bool
) -> Result:
    work = {"module": function.__module__, "function": function.__name__, "arguments": arguments}
    (await call.agent()).needs(function)
    return await call.on_node(jobs.start, work=work, limit=limit, watched=watched)


async def await_end(call: Call, job: str, limit: int) -> Result:
    """The node answers as soon as the job ends, so there is no interval to wait out."""
    deadline = time.monotonic() + limit + _GRACE_SECONDS
    while True:
        try:
            result = await call.on_node(jobs.await_end, job=job)
            if result.get("finished") or result.get("failed"):
                return result
        except Unreachable as error:
            if isinstance(error, Gone) or time.monotonic() > deadline:
                raise
            call.report("waits", "the connection was lost; trying again")
            await asyncio.sleep(1)
