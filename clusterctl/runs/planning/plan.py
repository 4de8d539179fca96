"""From job, inventory and the nodes' facts, to what each node will run. Only a job's templates are read here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from clusterctl import nodeset
from clusterctl.documents.fields import located
from clusterctl.errors import BadInput, Place
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.plan import NodePlan, NodeTemplate
from clusterctl.node.run.model.spec import FORMAT, Member, PastAttempt, Spec
from clusterctl.node.run.model.timing import isolation_limit
from clusterctl.node.run.planning.launchers import LAUNCHERS
from clusterctl.node.run.planning.node_plan import idle_plan, layout_of, worker_plan
from clusterctl.runs.job.model import Job
from clusterctl.runs.job.networks import NEED_AN_ADAPTER
from clusterctl.runs.job.program import refuse_written_secrets
from clusterctl.runs.planning.allocation import Allocation
from clusterctl.runs.planning.container_plan import require_mounted
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.node_templates import Layouts, make_node_template
from clusterctl.runs.planning.slot_requests import procs_on


@dataclass(frozen=True)
class Past:
    """What a restart takes over from the run's earlier attempts."""

    created: float
    next_attempt: int
    history: list[PastAttempt] = field(default_factory=list)
    members: Sequence[str] = ()  # Of all earlier launches.
    after_done: int | None = None  # Set if only the steps after the ranks are to run, from this one on.
    has_result: bool = False  # Its ranks finished, and are to run again.


@dataclass(frozen=True)
class Plan:
    id: str
    job: Job
    allocation: Allocation
    node_facts: Mapping[str, NodeFacts]
    compute_nodes: dict[str, Member]
    sizes: list[int]
    node_templates: dict[str, NodeTemplate]
    nodes: dict[str, NodePlan]  # For the first attempt.
    past: Past | None = None

    @property
    def workers(self) -> list[str]:
        return [node.name for node in self.allocation.workers]

    @property
    def world_size(self) -> int:
        return sum(len(node["ranks"]) for node in self.nodes.values())

    @property
    def outputs(self) -> dict[str, list[str]]:
        return {name: node["outputs"] for name, node in self.nodes.items() if node["outputs"]}

    @property
    def gathers_outputs(self) -> bool:
        return bool(self.outputs) and not self.node_templates[self.workers[0]]["programs"][0]["uploads_outputs"]

    @property
    def is_queued(self) -> bool:
        return self.allocation.queued_spares is not None

    def with_node_templates(self, changed: Mapping[str, NodeTemplate]) -> "Plan":
        workers = [name for name in self.workers if name in changed]
        nodes = {name: worker_plan(changed[name], self.workers, self.compute_nodes) for name in workers}
        return replace(self, node_templates={**self.node_templates, **changed}, nodes={**self.nodes, **nodes})

    def plan_as_worker(self, node: str) -> NodePlan:
        """What a worker will run, or a spare would in the last worker's place."""
        if node in self.workers:
            return self.nodes[node]
        return worker_plan(self.node_templates[node], [*self.workers[:-1], node], self.compute_nodes)

    def as_json(self) -> dict[str, Any]:
        return {
            "job": self.job.name,
            "launcher": self.job.launcher,
            "world_size": self.world_size,
            "nodes": self.workers,
            "spares": [node.name for node in self.allocation.spares][: self.allocation.queued_spares],
            "queued": self.is_queued,
            "coordinator": self.allocation.coordinator.name,
            "sync": self.job.sync and str(self.job.sync),
            "secrets": self.job.secrets,
            "outputs": self.outputs,
            "plans": self.nodes,
        }

    def spec_for(self, node: str, created: float) -> Spec:
        job, recovery, coordinator = self.job, self.job.recovery, self.allocation.coordinator.name
        spares = self.allocation.queued_spares
        addresses = {name: plan["address"] for name, plan in self.nodes.items()}
        return {
            "format": FORMAT,
            "id": self.id,
            "job": job.name,
            "created": self.past.created if self.past else created,
            "launched": created,
            "launcher": job.launcher,
            "world_size": self.world_size,
            "workers": self.workers,
            "members": list(self.nodes),
            "former_members": [name for name in (self.past.members if self.past else ()) if name not in self.nodes],
            "coordinator": coordinator,
            "coordinator_address": addresses[coordinator],
            "master_address": addresses[self.workers[0]],
            "check_world_size": job.check_world_size,
            "secrets": list(job.secrets),
            "owns_workdir": job.workdir is None,
            "failure_timeout": recovery.failure_timeout,
            "stop_grace": recovery.stop_grace,
            "isolation_limit": isolation_limit(recovery.failure_timeout, recovery.stop_grace),
            "log_size": job.log_size,
            "first_attempt": self.past.next_attempt if self.past else 1,
            "after_done": self.past.after_done if self.past else None,
            "history": self.past.history if self.past else [],
            "restarts": recovery.restarts,
            "has_failover": bool(recovery.restarts),
            "wait_for_nodes": recovery.wait_for_nodes,
            "sizes": self.sizes,
            "compute_nodes": self.compute_nodes,
            "addresses": addresses,
            "backup_notifier": next((name for name in self.nodes if name != coordinator), None),
            "stall_timeout": recovery.stall_timeout,
            "progress": recovery.progress,
            "on_nan": recovery.on_nan,
            "save_signal": recovery.save_signal,
            "save_time": recovery.save_time,
            "signatures": job.signatures,
            "notify": job.notify,
            "checkpoints": None,  # Filled in once the run is installed.
            "queue": None if spares is None else {"spares": spares, "has_head": self.allocation.has_head},
            "admission": None,
            "node_template": self.node_templates.get(node),
            "plan": self.nodes[node],
        }


def make_plan(
    run_id: str, job: Job, allocation: Allocation, facts: Mapping[str, NodeFacts], past: Past | None = None
) -> Plan:
    workers = [node.name for node in allocation.workers]
    with located(Place(str(job.path))):
        compute_nodes = _compute_nodes(job, [facts[node.name] for node in allocation.compute_nodes], len(workers))
        layouts = Layouts(run_id, job, allocation, compute_nodes, facts)
        templates = {
            name: make_node_template(run_id, job, facts[name], member["procs"], layouts.programs_for(name))
            for name, member in compute_nodes.items()
        }
        if not past:
            refuse_written_secrets(templates[workers[0]]["programs"], job.secrets)
        job = job.planned(layouts.facts(workers[0], layout_of(workers[0], workers, compute_nodes)))
        if len({len(program["after"]) for template in templates.values() for program in template["programs"]}) > 1:
            raise BadInput("the nodes would have different numbers of outputs to upload", "Give each the same number.")
        try:
            nodes = {name: worker_plan(templates[name], workers, compute_nodes) for name in workers}
        except Refusal as refusal:
            raise BadInput(refusal.problem, refusal.fix) from None
        for name in workers:
            if container := templates[name]["container"]:
                results = [*nodes[name]["outputs"], *([job.checkpoints.path] if job.checkpoints else [])]
                require_mounted(container, results, facts[name].survey["home"])
    for node in allocation.members[len(workers) :]:
        nodes[node.name] = idle_plan(node.name, facts[node.name].address, facts[node.name].workdir_of(run_id))
    return Plan(run_id, job, allocation, facts, compute_nodes, layouts.sizes, templates, nodes, past)


def _compute_nodes(job: Job, able: Sequence[NodeFacts], workers: int) -> dict[str, Member]:
    each_takes = job.devices_per_proc or 1
    wanted = (job.procs_per_node or 1) * each_takes
    if too_small := [each.node.name for each in able if 0 < each.slots < wanted]:
        what = f"procs_per_node is {wanted}" if each_takes == 1 else f"a node's ranks would take {wanted} devices"
        fix = "Lower it, or raise 'slots' in the inventory."
        raise BadInput(f"{what}, more than the slots of {nodeset.fold(too_small)}", fix)
    if job.network in NEED_AN_ADAPTER and (bare := [e.node.name for e in able if not e.survey["has_infiniband"]]):
        fix = "Check its driver there, or use 'network: ethernet'."
        raise BadInput(f"the job's network is {job.network}, and there is no such adapter on {nodeset.fold(bare)}", fix)
    procs = {each.node.name: procs_on(job, each.slots) for each in able}
    may_change = len(able) > workers or (job.recovery.restarts and (job.recovery.min_nodes or workers) < workers)
    counts = sorted(set(procs.values()))
    if len(counts) > 1 and (may_change or LAUNCHERS[job.launcher].needs_even_nodes):
        who = "a job with 'spares' or 'min_nodes'" if may_change else job.launcher
        sizes = "; ".join(f"{n} on {nodeset.fold(name for name in procs if procs[name] == n)}" for n in counts)
        fix = f"Set 'procs_per_node: {counts[0]}', or leave nodes out with --limit."
        raise BadInput(f"{who} needs equally many ranks on every node, and there would be {sizes}", fix)
    return {e.node.name: {"address": e.address, "interface": e.interface, "procs": procs[e.node.name]} for e in able}
