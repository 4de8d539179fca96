"""From the slots that a run has leased on a node, to the devices that it sees there. Nothing here does I/O.

The controller does this for a run that starts at once, and each node for one that has waited.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from clusterctl.node.run.model.plan import Allotment
from clusterctl.node.run.slots.leases import VARIABLE

if TYPE_CHECKING:
    from clusterctl.node.run.model.plan import ContainerPlan, NodeTemplate

# The engine's options that name all of a container's devices at once.
_LISTING = re.compile(r'(--gpus="device=|--env=ROCR_VISIBLE_DEVICES=)(\w+)("?)')


def allotment_of(node_template: NodeTemplate | None) -> Allotment | None:
    """None for a run that takes no lease on this node."""
    return node_template.get("lease") if node_template else None


def devices_of(allotment: Allotment) -> list[str]:
    """An inventory may give a node more slots than it has devices, which then take several ranks each."""
    devices = allotment["devices"]
    return list(dict.fromkeys(devices[slot % len(devices)] for slot in allotment["slots"])) if devices else []


def variables_of(node_template: NodeTemplate) -> dict[str, str]:
    if not (allotment := allotment_of(node_template)):
        return {}
    variables = {"CLUSTERCTL_SLOTS": ",".join(map(str, allotment["slots"]))}
    if allotment["lock_file"]:
        variables[VARIABLE] = allotment["lock_file"]
    if allotment["variable"]:
        variables[allotment["variable"]] = ",".join(devices_of(allotment))
    return variables


def with_slots(node_template: NodeTemplate, slots: list[int], lock_file: str | None) -> NodeTemplate:
    old = allotment_of(node_template)
    assert old
    return {**node_template, "lease": {**old, "slots": slots, "lock_file": lock_file}}


def container_of(node_template: NodeTemplate) -> ContainerPlan | None:
    container, allotment = node_template["container"], allotment_of(node_template)
    if not (container and allotment and allotment["engine_options"]):
        return container
    return {**container, "options": [*_engine_options(allotment), *container["options"]]}


def _engine_options(allotment: Allotment) -> list[str]:
    options = dict.fromkeys(each for device in devices_of(allotment) for each in allotment["engine_options"][device])
    listed = [match for match in map(_LISTING.fullmatch, options) if match]
    listing = [listed[0][1] + ",".join(match[2] for match in listed) + listed[0][3]] if listed else []
    return listing + [option for option in options if not _LISTING.fullmatch(option)]
