from typing import Literal

from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call

Action = Literal[
    "clear_facts", "end_batch", "end_host", "end_play", "end_role", "flush_handlers", "noop", "reset_connection"
]


@module(free_form="action", only_looks=True)
async def meta(call: Call, *, action: Action) -> Result:
    """Steer the play. After `reset_connection` the next task logs in anew."""
    if action == "reset_connection":
        await call.routes.disconnect(call.route)
    return {"action": action}
