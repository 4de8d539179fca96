import asyncio
import time
from collections.abc import Awaitable, Callable

from clusterctl.errors import Gone, NodeError
from clusterctl.node.modules.control.ping import ping
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call


@module(check=False)
async def wait_for_connection(
    call: Call, *, timeout: int = 600, delay: int = 0, sleep: int = 1, connect_timeout: int = 5
) -> Result:
    """Wait until the node can be logged in to."""
    began = time.monotonic()
    await asyncio.sleep(delay)

    async def objection() -> str | None:
        return (await call.on_node(ping)).get("msg")

    problem = await keep_trying(call, objection, timeout, sleep, connect_timeout)
    failure = {"failed": True, "msg": f"the node did not answer within {timeout} s: {problem}"} if problem else {}
    return {"elapsed": int(time.monotonic() - began), **failure}


async def keep_trying(
    call: Call, objection: Callable[[], Awaitable[str | None]], timeout: float, sleep: float, patience: float
) -> str | None:
    """Logs in anew each time, until there is no objection. Returns the last one if the time runs out."""
    deadline = time.monotonic() + timeout
    while True:
        await call.routes.disconnect(call.route)
        try:
            async with asyncio.timeout(patience):
                problem = await objection()
        except Gone:
            raise
        except NodeError as error:
            problem = error.problem
        except TimeoutError:
            problem = "no answer"
            patience *= 1.5  # A slow login, or a queue of them, must get through in the end.
        if problem is None or time.monotonic() >= deadline:
            return problem
        call.report("retries", problem)
        await asyncio.sleep(sleep)
