"""A run as a row of acts: each step before, the ranks, each step after. All nodes finish one before the next starts."""

from __future__ import annotations

from typing import NamedTuple

from clusterctl.node.run.record.folder import ATTEMPT, CUSTODIANS, MASTER_PORT, SHARING_KEY, Spec, Start, Step, role

RANKS = "ranks"


class Act(NamedTuple):
    part: str  # before, ranks or after
    name: str | None  # A step's.
    starts: list[Start]
    is_ours: bool = False  # It runs on the host, even where the job has a container.
    number: int | None = None  # Of its step, among those of its part.


def acts_of(spec: Spec, attempt: int) -> list[Act]:
    """Equally many on every worker of an attempt."""
    plan, checkpoints = spec["plan"], spec["checkpoints"]
    if (done := spec["after_done"]) is not None:
        left = [act for act in _step_acts("after", plan["after"]) if (act.number or 0) >= done]
        return left or [Act("after", None, [], number=done)]
    is_resuming = plan["ranks"] and checkpoints and (attempt > 1 or checkpoints["inherit"])
    return [
        *(_restoring_acts(is_first=plan["node"] == spec["workers"][0]) if is_resuming else []),
        *_step_acts("before", plan["before"]),
        Act(RANKS, None, plan["starts"]),
        *_step_acts("after", plan["after"]),
    ]


def _restoring_acts(is_first: bool) -> list[Act]:
    env = {"CLUSTERCTL_SHARING_KEY": SHARING_KEY, "CLUSTERCTL_CUSTODIANS": CUSTODIANS, "CLUSTERCTL_ATTEMPT": ATTEMPT}

    def act(deed: str, is_here: bool) -> Act:
        start: Start = {"rank": None, "argv": [role("restore"), deed], "env": env}
        return Act("before", "Restore the checkpoint", [start] if is_here else [], is_ours=True)

    return [act("choose", is_first), act("fetch", True)]


def _copying(name: str, place: list[str]) -> Start:
    return {"rank": None, "argv": [role(name), *place, MASTER_PORT], "env": {"CLUSTERCTL_SHARING_KEY": SHARING_KEY}}


def _step_acts(part: str, steps: list[Step]) -> list[Act]:
    acts = []
    for number, step in enumerate(steps):
        place = [part, str(number)]
        if step.get("collect"):
            acts.append(Act(part, step["name"], [_copying("collect", place)], number=number))
        running: Start = {"rank": None, "argv": [role("step"), *place, "run"], "env": {"MASTER_PORT": MASTER_PORT}}
        acts.append(Act(part, step["name"], [running] if step["command"] else [], number=number))
        if step["where"] == "filesystem":
            releasing: Start = {"rank": None, "argv": [role("step"), *place, "release"], "env": {}}
            acts.append(Act(part, step["name"], [releasing] if step["command"] else [], number=number))
        if step["share"] is not None:
            acts.append(Act(part, step["name"], [_copying("share", place)] if step["share"] else [], number=number))
    for first in (number for number, step in enumerate(steps) if step.get("collect")):
        undoing: Start = {"rank": None, "argv": [role("upload_links"), part, str(first)], "env": {}}
        acts.append(Act(part, steps[-1]["name"], [undoing] if steps[-1]["command"] else [], number=len(steps) - 1))
    return acts
