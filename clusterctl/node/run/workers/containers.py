"""How a run's containers start and end."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from clusterctl.node.deadlines import ProgramResult, TimedOut, run_within
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.model.plan import ContainerPlan, Mount

_ANSWER_SECONDS = 30


def ask_engine(argv: list[str]) -> ProgramResult:
    try:
        return run_within(argv, _ANSWER_SECONDS)
    except (TimedOut, OSError) as error:
        return ProgramResult(1, "", problem_of(error))


def prepare(plan: ContainerPlan) -> None:
    if plan["lacks"]:
        raise Refusal(*plan["lacks"])
    for folder in plan["folders"]:
        os.makedirs(folder, 0o700, exist_ok=True)
    for mount in plan["mounts"]:
        # What we may not look at, the engine may still mount.
        with contextlib.suppress(PermissionError):
            if not Path(mount["source"]).exists():
                fix = "Create it there, or take it out of the container's 'mounts'."
                raise Refusal(f"cannot mount {mount['source']}, which does not exist", fix)


def run_argv(plan: ContainerPlan, folder: str, command: list[str], with_workdir: bool = True) -> list[str]:
    mounts = list(plan["mounts"])
    argv = [plan["program"], "run", "--interactive", "--rm", *(f"--label={label}" for label in plan["labels"])]
    if with_workdir:
        workdir = plan["workdir"]
        # Also at the path that it has on the node, which is what {{ workdir }} gives.
        mounts += [workdir, {"source": workdir["source"], "target": workdir["source"], "read_only": False}]
        argv.append(f"--workdir={workdir['target']}")
    mounts.append({"source": folder, "target": folder, "read_only": True})
    argv += map(mount_option, {mount["target"]: mount for mount in mounts}.values())
    if plan["keep_entrypoint"]:
        return [*argv, *plan["options"], plan["image"], *command]
    return [*argv, f"--entrypoint={command[0]}", *plan["options"], plan["image"], *command[1:]]


def mount_option(mount: Mount) -> str:
    """The engines read it as a line of CSV. `--volume` has no way to spell a colon."""
    fields = ["type=bind", f"source={mount['source']}", f"target={mount['target']}"]
    quoted = ['"' + each.replace('"', '""') + '"' if re.search('[",\n]', each) else each for each in fields]
    return "--mount=" + ",".join(quoted + ["readonly"] * mount["read_only"])


def remove(plan: ContainerPlan) -> list[str]:
    """Gives the containers that are still there. An engine that does not answer shows none."""
    listing = [plan["program"], "ps", "--all", "--quiet", *(f"--filter=label={label}" for label in plan["labels"])]
    deadline = time.monotonic() + _ANSWER_SECONDS
    while (left := ask_engine(listing)[1].split()) and time.monotonic() < deadline:
        # Without the kill, podman would give each another ten seconds.
        ask_engine([plan["program"], "kill", *left])
        if ask_engine([plan["program"], "rm", "--force", "--volumes", *left])[0]:
            time.sleep(0.1)  # The engine may be removing it already.
    return left
