"""From the slots that a run has leased on a node, to the devices that it sees there. Nothing here does I/O.

The controller does this for a run that starts at once, and each node for one that has waited.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from clusterctl.node.run.model.plan import SlotAssignment
from clusterctl.node.run.slots.leases import VARIABLE

if TYPE_CHECKING:
    from clusterctl.node.run.model.plan import ContainerPlan, NodeTemplate

# The engine's options that name all of a container's devices at once.
_LISTING = re.compile(r'(--gpus="device=|--env=ROCR_VISIBLE_DEVICES=)(\w+)("?)')


def assignment_of(template: NodeTemplate | None) -> SlotAssignment | None:
    """None for a run that takes no lease on this node."""
    return template["lease"] if template else None


def devices_of(assignment: SlotAssignment) -> list[str]:
    """An inventory may give a node more slots than it has devices, which then take several ranks each."""
    devices = assignment["devices"]
    return list(dict.fromkeys(devices[slot % len(devices)] for slot in assignment["slots"])) if devices else []


def variables_of(template: NodeTemplate) -> dict[str, str]:
    if not (assignment := assignment_of(template)):
        return {}
    variables = {"CLUSTERCTL_SLOTS": ",".join(map(str, assignment["slots"]))}
    if template["accelerator"] == "nvidia":
        # Leases go by nvidia-smi's numbers. Left alone, CUDA numbers the fastest GPU first.
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    if assignment["lock_file"]:
        variables[VARIABLE] = assignment["lock_file"]
    if assignment["variable"]:
        variables[assignment["variable"]] = ",".join(devices_of(assignment))
    return variables


def with_slots(template: NodeTemplate, slots: list[int], lock_file: str | None) -> NodeTemplate:
    old = assignment_of(template)
    assert old
    return {**template, "lease": {**old, "slots": slots, "lock_file": lock_file}}


def container_of(template: NodeTemplate) -> ContainerPlan | None:
    container, assignment = template["container"], assignment_of(template)
    if not (container and assignment and assignment["engine_options"]):
        return container
    return {**container, "options": [*_engine_options(assignment), *container["options"]]}


def _engine_options(assignment: SlotAssignment) -> list[str]:
    options = dict.fromkeys(each for device in devices_of(assignment) for each in assignment["engine_options"][device])
    listed = [match for match in map(_LISTING.fullmatch, options) if match]
    listing = [listed[0][1] + ",".join(match[2] for match in listed) + listed[0][3]] if listed else []
    return listing + [option for option in options if not _LISTING.fullmatch(option)]
