"""The modules that wait for a node to come back."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from clusterctl.errors import BadInput, Gone, NodeError, Unreachable
from clusterctl.node.modules.commands.command import shell
from clusterctl.node.modules.control.ping import ping
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.system.reboot_request import begin_reboot
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call


@module()
async def reboot(
    call: Call,
    *,
    msg: str = "Reboot initiated by clusterctl",
    reboot_timeout: int = 600,
    connect_timeout: int = 10,
    pre_reboot_delay: int = 0,
    post_reboot_delay: int = 0,
    test_command: str = "whoami",
    boot_time_command: str = "cat /proc/sys/kernel/random/boot_id",
    reboot_command: str | None = None,
    search_paths: list[str] | None = None,
) -> Result:
    """Reboot the node, and wait until a new login shows a new boot."""
    if call.route.local_folder:
        raise BadInput("reboot would reboot this machine", "Leave localhost out of the play.")
    if call.check:
        return {"changed": True, "elapsed": 0, "rebooted": True}
    before = await call.on_node(shell, cmd=boot_time_command)
    if before.get("failed"):
        return before | {"changed": False, "rebooted": False}
    began = time.monotonic()
    with contextlib.suppress(Unreachable):  # The node may go down before it can answer.
        minutes = max(pre_reboot_delay, 0) // 60
        asked = await call.on_node(begin_reboot, command=reboot_command, folders=search_paths, minutes=minutes, msg=msg)
        if asked.get("failed"):
            return asked | {"rebooted": False, "elapsed": 0}
    await asyncio.sleep(max(post_reboot_delay, 0))

    async def still_the_old_boot() -> str | None:
        now = await call.on_node(shell, cmd=boot_time_command)
        return "it has not rebooted yet" if now.get("failed") or now["stdout"] in (before["stdout"], "") else None

    async def not_ready() -> str | None:
        return f"'{test_command}' fails" if (await call.on_node(shell, cmd=test_command)).get("failed") else None

    problem = await keep_trying(call, still_the_old_boot, reboot_timeout, 1, connect_timeout)
    problem = problem or await keep_trying(call, not_ready, reboot_timeout, 1, max(connect_timeout, reboot_timeout))
    result = {"rebooted": True, "elapsed": int(time.monotonic() - began)}
    if problem:
        return result | {"failed": True, "msg": f"the node was not back within {reboot_timeout} s: {problem}"}
    return result | {"changed": True}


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
