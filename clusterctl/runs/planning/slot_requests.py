"""Which of a node's slots a job asks for, and what they stand for there. Nothing here does I/O."""

from collections.abc import Callable, Mapping

from clusterctl.errors import BadInput
from clusterctl.node.accelerators import MAKERS, ids_in
from clusterctl.node.run.model.plan import Claim, SlotAssignment
from clusterctl.runs.job.model import Job
from clusterctl.runs.planning.node_facts import NodeFacts


def procs_on(job: Job, slots: int) -> int:
    """How many ranks a node with this many slots runs."""
    return job.procs_per_node or slots // (job.devices_per_proc or 1) or 1


def slots_wanted(job: Job, slots: int) -> int:
    return procs_on(job, slots) * (job.devices_per_proc or 1)


def _choices(job: Job, facts: NodeFacts, env: Mapping[str, str]) -> list[str | None]:
    """What the job or the login has set that picks devices."""
    if not facts.devices:
        return []
    names, login = MAKERS[facts.accelerator].variables, facts.survey["preset"]
    if not job.container:
        # A set-up script may yet change the login's value.
        return [env.get(name) for name in names if name in env or name in login]
    # In a container the job's own value counts among the devices that are opened to it, and the login's never arrives.
    choices = {name: login[name] for name in names if name in login}
    if len(choices) > 1 or not all(ids_in(value) <= set(facts.devices) for value in choices.values()):
        shown = " and ".join(f"{name}={value}" for name, value in choices.items())
        problem = f"the login on {facts.node.name} sets {shown}, which cannot choose a container's devices"
        raise BadInput(problem, f"Set one variable there, to some of {','.join(facts.devices)}, or none.")
    return list(choices.values())


def _claim(job: Job, facts: NodeFacts, choices: list[str | None]) -> Claim:
    """A run that chooses its own devices claims those, or the whole node if we cannot tell which they are."""
    slots, devices = list(range(facts.slots)), facts.devices
    if not choices or {"", "-1"} & {*choices}:
        return {"among": slots, "count": slots_wanted(job, facts.slots)}
    chosen = ids_in(choices[0] or "?")
    if len(choices) == 1 and chosen <= set(devices):
        slots = [slot for slot in slots if devices[slot % len(devices)] in chosen]
    return {"among": slots, "count": len(slots)}


def assign_slots(
    job: Job, facts: NodeFacts, env: Mapping[str, str], engine_options: Callable[[str], list[str]] | None
) -> SlotAssignment | None:
    """None where there is nothing to lease. `engine_options` gives those that open one device to a container."""
    if not facts.slots or facts.is_allocated:
        return None
    choices = _choices(job, facts, env)
    claim, is_ours_to_hide = _claim(job, facts, choices), facts.devices and not (job.container or choices)
    return {
        "claim": claim,
        "slots": claim["among"][: claim["count"]],
        "lock_file": None,
        "devices": facts.devices,
        "variable": MAKERS[facts.accelerator].variables[0] if is_ours_to_hide else None,
        "engine_options": {device: engine_options(device) for device in facts.devices} if engine_options else {},
    }
