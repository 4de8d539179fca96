"""A job worked out for every set of workers that the coordinator may choose, as nodes cannot fill in templates."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.node.run.model.plan import ContainerPlan, NodeTemplate, Program
from clusterctl.node.run.model.spec import Member
from clusterctl.node.run.planning.node_plan import Layout, layout_of
from clusterctl.runs.job.model import Facts, Job
from clusterctl.runs.job.networks import network_variables
from clusterctl.runs.job.program import Unmet
from clusterctl.runs.planning.allocation import Allocation
from clusterctl.runs.planning.container_plan import plan_container
from clusterctl.runs.planning.home_paths import Homes, with_home_paths
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.slot_requests import assign_slots

MAX_LAYOUTS = 2000


def make_node_template(run_id: str, job: Job, facts: NodeFacts, procs: int, programs: list[Program]) -> NodeTemplate:
    name, workdir = facts.node.name, facts.workdir_of(run_id)
    container, engine_options = _container_of(run_id, job, facts)
    homes = Homes.of(facts.survey["home"], container)
    return {
        "run_id": run_id,
        "node": name,
        "launcher": job.launcher,
        "slurm_variables": job.slurm_variables,
        "accelerator": facts.accelerator,
        "workdir": workdir,
        "python": facts.python_for(job, has_scripts=bool(programs[0]["source"])),
        "venv": job.venv,
        "conda": job.conda,
        "container": container,
        "default_env": facts.default_variables(job, procs),
        "network_env": network_variables(job.network, facts.address, facts.interface),
        "secrets": list(job.secrets),
        "programs": [with_home_paths(program, homes) for program in programs],
        "lease": assign_slots(job, facts, programs[0]["env"], engine_options),
    }


def _container_of(
    run_id: str, job: Job, facts: NodeFacts
) -> tuple[ContainerPlan | None, Callable[[str], list[str]] | None]:
    """Its devices are known only once they are leased, so their options come apart, as a function of the device."""
    if not (job.container and facts.engine):
        return None, None
    planned = functools.partial(
        plan_container,
        job.container,
        facts.engine,
        run_id=run_id,
        node=facts.node.name,
        workdir=facts.workdir_of(run_id),
        accelerator=facts.accelerator,
    )
    container = planned(devices=facts.devices)
    if not facts.devices:
        return container, None
    alone = {device: planned(devices=[device])["options"] for device in facts.devices}
    container["options"] = [each for each in container["options"] if all(each in own for own in alone.values())]
    return container, lambda device: [each for each in alone[device] if each not in container["options"]]


@dataclass
class Layouts:
    run_id: str
    job: Job
    allocation: Allocation
    compute_nodes: Mapping[str, Member]
    node_facts: Mapping[str, NodeFacts]

    def __post_init__(self) -> None:
        self._workers = [node.name for node in self.allocation.workers]
        self._spares = [node.name for node in self.allocation.spares]
        self._is_queued = self.allocation.queued_spares is not None
        self._even_nodes = len({each["procs"] for each in self.compute_nodes.values()}) == 1
        full, recovery = len(self._workers), self.job.recovery
        least = min(recovery.min_nodes or full, full) if recovery.restarts else full
        self.sizes = [size for size in range(least, full) if self._can_run_on(size)] + [full]

    def _can_run_on(self, size: int) -> bool:
        try:
            self._program(self._workers[0], layout_of(self._workers[0], self._workers[:size], self.compute_nodes))
        except Unmet:
            return False
        return True

    def _program(self, node: str, layout: Layout) -> Program:
        return self.job.program(self.facts(node, layout))

    def facts(self, node: str, layout: Layout) -> Facts:
        facts = self.node_facts[node]
        return {
            **layout,
            "procs_per_node": self.compute_nodes[node]["procs"],
            "even_nodes": self._even_nodes,
            "accelerator": facts.accelerator,
            "node": node,
            "run_id": self.run_id,
            "workdir": facts.workdir_of(self.run_id),
            "home": facts.survey["home"],
        }

    def programs_for(self, node: str) -> list[Program]:
        """Most jobs use few of the layout's variables, or none, so only those that this one asks for are varied."""
        workers = self._workers if node in self._workers else [*self._workers[:-1], node]
        first = layout_of(node, workers, self.compute_nodes)
        programs = [self._program(node, first)]
        varied: set[str] = set()
        may_change = self.job.recovery.restarts or (self._is_queued and self._spares)
        while may_change and (asked := {key for each in programs for key in each["assumes"]}) != varied:
            varied = asked
            for layout in self._layouts(node, first, varied):
                if not any(each["assumes"].items() <= layout.items() for each in programs):
                    programs.append(self._program(node, layout))
        return programs

    def _layouts(self, node: str, first: Layout, varied: set[str]) -> list[Layout]:
        full = len(self._workers)
        most_lost = full if self._is_queued else full - self.sizes[0]
        own = first["node_rank"]
        # Nodes of one kind can be lost from anywhere before this one, but no more of them than the job can spare.
        node_ranks = range(full) if node in self._spares else range(max(own - most_lost, 0), own + 1)
        firsts = [*self._workers[: most_lost + 1], *self._spares]
        addresses = [self.compute_nodes[each]["address"] for each in firsts]
        choices: list[Sequence[Any]] = [
            self.sizes if varied & {"nnodes", "world_size"} else [full],
            node_ranks if "node_rank" in varied else [own],
            addresses if "master_addr" in varied else [first["master_addr"]],
        ]
        if len(choices[0]) * len(choices[1]) * len(choices[2]) > MAX_LAYOUTS:
            fix = "Raise 'min_nodes', or have the program read these from its environment."
            raise BadInput(f"the job uses {', '.join(sorted(varied))}, which could differ in too many ways", fix)
        return [
            {"nnodes": size, "world_size": first["world_size"] * size // full, "node_rank": rank, "master_addr": master}
            for size, rank, master in itertools.product(*choices)
        ]
