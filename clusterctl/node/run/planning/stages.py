"""A run's stages: each step before, the ranks, each step after. All nodes finish one before the next starts."""

from __future__ import annotations

from typing import NamedTuple

from clusterctl.node.run.model.plan import (
    ATTEMPT,
    CHECKPOINT_MANAGERS,
    MASTER_PORT,
    SHARING_KEY,
    ProcessSpec,
    Step,
    role,
)
from clusterctl.node.run.model.spec import Spec

RANKS = "ranks"


class Stage(NamedTuple):
    part: str  # before, ranks or after
    name: str | None  # A step's.
    starts: list[ProcessSpec]
    is_ours: bool = False  # It runs on the host, even where the job has a container.
    number: int | None = None  # Of its step, among those of its part.


def stages_of(spec: Spec, attempt: int) -> list[Stage]:
    """Equally many on every worker of an attempt."""
    plan, checkpoints = spec["plan"], spec["checkpoints"]
    if (done := spec["after_done"]) is not None:
        left = [stage for stage in _step_stages("after", plan["after"]) if (stage.number or 0) >= done]
        return left or [Stage("after", None, [], number=done)]
    is_resuming = plan["ranks"] and checkpoints and (attempt > 1 or checkpoints["inherit"])
    return [
        *(_restoring_stages(is_first=plan["node"] == spec["workers"][0]) if is_resuming else []),
        *_step_stages("before", plan["before"]),
        Stage(RANKS, None, plan["starts"]),
        *_step_stages("after", plan["after"]),
    ]


def _restoring_stages(is_first: bool) -> list[Stage]:
    env = {
        "CLUSTERCTL_SHARING_KEY": SHARING_KEY,
        "CLUSTERCTL_CHECKPOINT_MANAGERS": CHECKPOINT_MANAGERS,
        "CLUSTERCTL_ATTEMPT": ATTEMPT,
    }

    def stage(action: str, is_here: bool) -> Stage:
        start: ProcessSpec = {"rank": None, "argv": [role("restore"), action], "env": env}
        return Stage("before", "Restore the checkpoint", [start] if is_here else [], is_ours=True)

    return [stage("choose", is_first), stage("fetch", True)]


def _copying(name: str, place: list[str]) -> ProcessSpec:
    return {"rank": None, "argv": [role(name), *place, MASTER_PORT], "env": {"CLUSTERCTL_SHARING_KEY": SHARING_KEY}}


def _step_stages(part: str, steps: list[Step]) -> list[Stage]:
    stages = []
    for number, step in enumerate(steps):
        place = [part, str(number)]
        if step["collect"]:
            stages.append(Stage(part, step["name"], [_copying("collect", place)], number=number))
        running: ProcessSpec = {
            "rank": None,
            "argv": [role("step"), *place, "run"],
            "env": {"MASTER_PORT": MASTER_PORT},
        }
        stages.append(Stage(part, step["name"], [running] if step["command"] else [], number=number))
        if step["where"] == "filesystem":
            releasing: ProcessSpec = {"rank": None, "argv": [role("step"), *place, "release"], "env": {}}
            stages.append(Stage(part, step["name"], [releasing] if step["command"] else [], number=number))
        if step["share"] is not None:
            stages.append(Stage(part, step["name"], [_copying("share", place)] if step["share"] else [], number=number))
    for first in (number for number, step in enumerate(steps) if step["collect"]):
        undoing: ProcessSpec = {"rank": None, "argv": [role("upload_links"), part, str(first)], "env": {}}
        stages.append(Stage(part, steps[-1]["name"], [undoing] if steps[-1]["command"] else [], number=len(steps) - 1))
    return stages
