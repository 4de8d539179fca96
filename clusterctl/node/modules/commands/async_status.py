from __future__ import annotations

from typing import Literal

from clusterctl.node.modules.commands import jobs
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result, Task


@module()
def async_status(task: Task, *, jid: str, mode: Literal["status", "cleanup"] = "status") -> Result:
    """Look at a task that was started with `async` and `poll: 0`, or remove its record."""
    status = jobs.status(jid)
    if mode == "status":
        return status
    nothing = {"started": False, "finished": False, "stdout": "", "stderr": ""}
    return {**nothing, "ansible_job_id": jid, "erased": jobs.forget(jid)}
