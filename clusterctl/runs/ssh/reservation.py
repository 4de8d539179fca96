"""Taking a plan's slots on all of its nodes, or on none."""

from collections.abc import Mapping

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.node.run.slots import leases, queue_order, reservations
from clusterctl.node.run.slots.assignment import with_slots
from clusterctl.runs.planning.plan import Plan
from clusterctl.session.remote import Session

_SHOWN_REASONS = 12


class Busy(ClusterctlError):
    """The job would fit, were it not for other runs."""

    def __init__(self, job: str, obstacles: Mapping[str, str]) -> None:
        lines = nodeset.fold_by_text(obstacles)
        more = [f"... and {len(lines) - _SHOWN_REASONS} more"] if lines[_SHOWN_REASONS:] else []
        fix = "Add --queue, and it starts by itself when its turn comes."
        super().__init__("\n".join([f"there are not enough free slots for {job}", *lines[:_SHOWN_REASONS], *more]), fix)


class Overtaken(Busy):
    """They were free when the plan was made."""


async def reserve(fleet: Fleet, plan: Plan) -> Plan:
    """The nodes' agents hold the slots until the run's supervisors do, so a controller that dies frees them."""
    claims = {name: template["lease"]["claim"] for name, template in plan.node_templates.items() if template["lease"]}
    nodes = [node for node in plan.allocation.compute_nodes if node.name in claims]
    answers = await fleet.each(
        nodes, lambda s: s.call(reservations.reserve, plan.id, plan.job.name, claims[s.node.name])
    )
    taken = {name: each for name, each in answers.values.items() if each}
    if len(taken) == len(nodes):
        leased = {
            name: with_slots(plan.node_templates[name], each["slots"], each["lock_file"])
            for name, each in taken.items()
        }
        return plan.with_node_templates(leased)
    await fleet.call((node for node in nodes if node.name in taken), reservations.cancel, plan.id)
    answers.require_all()

    async def ask_why(session: Session) -> str:
        rivals = queue_order.rivals_of(plan.id, await session.call(leases.entries))
        return (
            queue_order.obstacle(claims[session.node.name], rivals) or "another launch wanted them at the same moment"
        )

    reasons = await fleet.each((node for node in nodes if node.name not in taken), ask_why)
    raise Overtaken(plan.job.name, reasons.require_all())
