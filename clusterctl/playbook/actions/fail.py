from typing import Any

from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call


@module()
async def fail(call: Call, *, msg: Any = "Failed as requested from task") -> Result:
    """Fail the node."""
    return {"failed": True, "msg": msg}
