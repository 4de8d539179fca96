from __future__ import annotations

import base64

from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_MAX_BYTES = 128 * 1024 * 1024


@module({"path": "src"}, read_only=True)
def slurp(task: Task, *, src: str) -> Result:
    """Read a file, as base64.

    A file of more than 128 MiB is refused.
    """
    with task.path(src).open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise Failed(f"{src} is larger than {_MAX_BYTES >> 20} MiB: use 'fetch'")
    return {"content": base64.b64encode(content).decode(), "encoding": "base64", "source": task.expand(src)}
