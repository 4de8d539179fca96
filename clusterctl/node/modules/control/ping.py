from __future__ import annotations

from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result, Task


@module()
def ping(task: Task, *, data: str = "pong") -> Result:
    """Show that the node can run tasks."""
    return {"ping": data}
