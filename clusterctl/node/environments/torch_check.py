"""Trying whether an environment's torch can use the node's GPUs."""

from __future__ import annotations

import signal

from clusterctl.node.environments.activated import Activated
from clusterctl.node.environments.installed import Environment
from clusterctl.node.environments.model import Access, Definition
from clusterctl.node.environments.runner import ProgramFailed, open_runner
from clusterctl.node.modules.task import Result, Task

# It computes on each kind of GPU, since is_available() is true even where torch has no code for one.
# That another program is using the GPU says nothing against this torch.
_TRIAL = """
import signal, sys
signal.alarm(300)
try:
    import torch
    torch.cuda.init()
    for index in {torch.cuda.get_device_name(index): index for index in range(torch.cuda.device_count())}.values():
        torch.ones(8, device=f"cuda:{index}").sum().item()
except Exception as error:
    if "out of memory" not in str(error) and "busy or unavailable" not in str(error):
        sys.exit("".join(str(error).strip().splitlines()[:1]) or repr(error))
"""


def check_torch(task: Task, root: str, definitions: list[Definition], access: Access) -> Result:
    problems = []
    with open_runner(task, access) as runner:
        for definition in definitions:
            environment = Environment(root, definition["name"])
            try:
                if version := environment.all_versions().get("torch"):
                    Activated(environment, definition, runner, None).python(_TRIAL)
            except ProgramFailed as failure:
                is_late = failure.what.endswith(f"status {-signal.SIGALRM}.")
                cause = "it did not answer" if is_late else (failure.output.strip().splitlines() or [failure.what])[-1]
                problems.append(f"{environment.name}: torch {version} cannot use this node's GPUs: {cause}")
    return {"problems": problems}
