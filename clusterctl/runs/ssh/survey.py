"""Asking the nodes what a plan has to know, and choosing among them."""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from clusterctl import nodeset
from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet, NodesFailed, Results
from clusterctl.inventory.model import Node
from clusterctl.inventory.peers import peer_address, refuse_loopback_among_others, refuse_one_machine_twice
from clusterctl.node import network
from clusterctl.node.images.engines import survey_engine
from clusterctl.node.run.control import preflight
from clusterctl.node.run.record import drains
from clusterctl.node.run.slots import queue_order
from clusterctl.runs.job.model import Job
from clusterctl.runs.launch.preparation import new_run_id, survey_request
from clusterctl.runs.planning.allocation import Allocation, allocate_nodes, eligible_nodes, reallocate
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.plan import Plan, make_plan
from clusterctl.runs.planning.slot_requests import slots_wanted
from clusterctl.runs.ssh.reachability import require_reachable
from clusterctl.runs.ssh.reservation import Busy, Overtaken, reserve
from clusterctl.runs.status.view import RunStatus
from clusterctl.session.remote import Session

_RACES = 6


async def place(
    fleet: Fleet, job: Job, limit: str | None, say: Callable[[str], None], resumed: RunStatus | None, may_wait: bool
) -> Plan:
    """A plan with its slots reserved, or one for the queue."""
    for attempt in itertools.count(1):
        plan = await plan_launch(fleet, job, limit, say if attempt == 1 else lambda _: None, resumed, may_wait)
        try:
            return plan if plan.is_queued else await reserve(fleet, plan)
        except Overtaken:
            if attempt >= _RACES and not may_wait:
                raise
        # Launches that took some slots each have all given them back. The pause lets one of them be first.
        await asyncio.sleep(random.uniform(0, min(0.05 * 2**attempt, 2)))
    raise AssertionError("the count has no end")


async def plan_launch(
    fleet: Fleet,
    job: Job,
    limit: str | None,
    say: Callable[[str], None],
    resumed: RunStatus | None = None,
    may_wait: bool = False,
) -> Plan:
    """On free nodes. If there are too few it raises Busy, or with `may_wait` gives a plan for the queue."""
    if resumed and not (job.checkpoints or limit) and isinstance(job.nodes, int):
        having = resumed.workdirs_by_host()  # Its files are copied within each node.
        limit = ",".join(having) if len(having) >= job.nodes + job.recovery.spares else None
    allocator = _Allocator(fleet, job, limit, say, resumed)
    plan = await allocator.plan(await allocator.first_choice())
    if not (obstacles := obstacles_of(plan)):
        return plan
    spares = len(plan.allocation.spares)
    if isinstance(job.nodes, int) and (others := await allocator.alternatives(plan.allocation)):
        wide = await allocator.plan(replace(plan.allocation, spares=(*plan.allocation.spares, *others)))
        obstacles = obstacles_of(wide)
        if len(free := [node for node in wide.allocation.compute_nodes if node.name not in obstacles]) >= len(
            plan.allocation.compute_nodes
        ):
            return await allocator.plan(reallocate(plan.allocation, free))
        # Its checkpoints are on certain nodes, which have to take part.
        plan = plan if resumed else wide
    if not may_wait:
        raise Busy(job.name, obstacles)
    return await allocator.plan(replace(plan.allocation, queued_spares=spares))


def obstacles_of(plan: Plan) -> dict[str, str]:
    """As the nodes were when they were surveyed."""
    found = {}
    for name, template in plan.node_templates.items():
        rivals = queue_order.rivals_of(plan.id, plan.node_facts[name].survey["leases"])
        if template["lease"] and (obstacle := queue_order.obstacle(template["lease"]["claim"], rivals)):
            found[name] = obstacle
    return found


class _Allocator:
    """It asks each node once, and only those that the launch may take."""

    def __init__(
        self, fleet: Fleet, job: Job, limit: str | None, say: Callable[[str], None], resumed: RunStatus | None
    ):
        self._fleet, self._job, self._limit, self._say, self._resumed = fleet, job, limit, say, resumed
        self._run_id = new_run_id(job)
        self._surveys: dict[str, preflight.Survey] = {}
        self._surveyed_to_train: set[str] = set()
        self._errors: dict[str, NodeError] = {}
        self._facts: dict[str, NodeFacts] = {}

    async def _survey(self, nodes: Iterable[Node], allocation: Allocation) -> None:
        training = {node.name for node in allocation.compute_nodes}
        known = (self._surveys.keys() - (training - self._surveyed_to_train)) | self._errors.keys()
        answers = await survey(self._fleet, self._job, [node for node in nodes if node.name not in known], allocation)
        self._surveys |= answers.values
        self._errors |= answers.errors
        self._surveyed_to_train |= training & answers.values.keys()
        for name in answers.values:
            self._facts.pop(name, None)

    def _drained(self) -> dict[str, str]:
        """Every node keeps a copy of the notes, so a drained node need not answer."""
        notes = drains.newest(each["drains"] for each in self._surveys.values())
        return {name: note["reason"] for name, note in notes.items() if note["reason"]}

    def _slots_of(self, node: Node) -> int:
        return node.slots or len(self._surveys[node.name]["accelerators"]["ids"])

    def _is_too_small(self, node: Node) -> bool:
        return node.name in self._surveys and 0 < self._slots_of(node) < slots_wanted(self._job, self._slots_of(node))

    async def first_choice(self) -> Allocation:
        """As if nothing else were running."""
        job, inventory = self._job, self._fleet.inventory
        left_out: set[str] = set()
        while True:
            allocation = allocate_nodes(job, inventory, self._limit, left_out)
            await self._survey(allocation.members, allocation)
            drained = self._drained()
            if not (found := {node.name: drained[node.name] for node in allocation.members if node.name in drained}):
                break
            for reason in dict.fromkeys(found.values()):
                self._say(f"Leaving out {nodeset.fold(n for n in found if found[n] == reason)}, drained: {reason}")
            left_out |= found.keys()
        if isinstance(job.nodes, int) and any(map(self._is_too_small, allocation.compute_nodes)):
            large = await self._usable(allocation)
            if len(large) >= len(allocation.compute_nodes):
                return reallocate(allocation, large)
        return allocation

    async def _usable(self, allocation: Allocation) -> list[Node]:
        able = eligible_nodes(self._job, self._fleet.inventory, self._limit)
        await self._survey(able, replace(allocation, workers=tuple(able)))
        unfit = {*self._drained(), *self._errors}
        return [node for node in able if node.name not in unfit and not self._is_too_small(node)]

    async def alternatives(self, allocation: Allocation) -> list[Node]:
        """The other nodes that would run as many ranks as each of these. A job's numbers may well depend on that."""

        def ranks_on(node: Node) -> int:
            return slots_wanted(self._job, self._slots_of(node))

        usable = await self._usable(allocation)
        sizes = set(map(ranks_on, allocation.compute_nodes))
        return [node for node in usable if node not in allocation.compute_nodes and sizes == {ranks_on(node)}]

    async def plan(self, allocation: Allocation) -> Plan:
        if self._resumed and self._job.checkpoints:
            holders = [node for name, node in self._resumed.reachable.items() if name in self._resumed.node_views]
            allocation = replace(allocation, holders=())
            allocation = replace(allocation, holders=tuple(node for node in holders if node not in allocation.members))
        await self._survey(allocation.members, allocation)
        if errors := {node.name: self._errors[node.name] for node in allocation.members if node.name in self._errors}:
            raise NodesFailed(errors)
        if any(node.name not in self._facts for node in allocation.members):
            self._facts |= await collect_node_facts(self._fleet, self._job, allocation, self._surveys)
        facts = {node.name: self._facts[node.name] for node in allocation.members}
        return make_plan(self._run_id, self._job, allocation, facts)


async def survey(fleet: Fleet, job: Job, nodes: Iterable[Node], allocation: Allocation) -> Results[preflight.Survey]:
    compute_nodes = set(allocation.compute_nodes)

    def ask(session: Session) -> Awaitable[preflight.Survey]:
        return session.call(
            preflight.survey, survey_request(fleet.inventory, job, session.node, session.node in compute_nodes)
        )

    return await fleet.each(nodes, ask)


async def collect_node_facts(
    fleet: Fleet, job: Job, allocation: Allocation, surveys: dict[str, preflight.Survey]
) -> dict[str, NodeFacts]:
    nodes = fleet.inventory.nodes
    addresses = {node.name: peer_address(node, surveys[node.name]["whereabouts"], nodes) for node in allocation.members}
    refuse_loopback_among_others(addresses)
    compute_nodes = set(allocation.compute_nodes)
    machines: dict[str, network.Machine] = {}

    async def ask(session: Session) -> NodeFacts:
        node = session.node
        peer = next((addresses[other.name] for other in allocation.compute_nodes if other.name != node.name), None)
        interface, machines[node.name] = await asyncio.gather(
            session.call(network.interface_toward, addresses[node.name], peer), session.call(network.machine)
        )
        container = job.container if node in compute_nodes else None
        engine = await session.call(survey_engine, container.engine) if container else None
        return NodeFacts(node, surveys[node.name], addresses[node.name], interface, engine)

    facts = await fleet.each(allocation.members, ask)
    refuse_one_machine_twice(allocation.members, machines)
    facts.require_all()
    seen = {name: surveys[name]["whereabouts"] for name in addresses}
    await require_reachable(fleet, allocation.members, addresses, seen)
    return facts.values
