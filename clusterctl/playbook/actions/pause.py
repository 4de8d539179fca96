import asyncio
import datetime

from clusterctl.errors import BadInput
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call


@module()
async def pause(
    call: Call,
    *,
    seconds: float | None = None,
    minutes: float | None = None,
    prompt: str | None = None,
    echo: bool = True,
) -> Result:
    """Wait for a time, or for the user to type a line. It runs once for all nodes.

    Ctrl-C stops the playbook; it does not offer to go on early.
    """
    if seconds is not None and minutes is not None:
        raise BadInput("pause takes either 'seconds' or 'minutes'")
    began = datetime.datetime.now()
    result: Result = {"echo": echo, "rc": 0, "stderr": "", "user_input": "", "start": str(began)}
    if seconds is None and minutes is None:
        answer = await call.ask(prompt or "Press Enter to go on", echo)
        result |= (
            {"warnings": ["pause did not wait: there is no terminal"]} if answer is None else {"user_input": answer}
        )
    else:
        if prompt:
            call.report("waits", prompt)
        await asyncio.sleep(max(int(seconds or (minutes or 0) * 60), 1))
    ended = datetime.datetime.now()
    elapsed = (ended - began).total_seconds()
    duration = f"{elapsed / 60:.2f} minutes" if seconds is None else f"{elapsed:.2f} seconds"
    return result | {"stop": str(ended), "delta": int(elapsed), "stdout": f"Paused for {duration}"}
