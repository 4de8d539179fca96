"""The checks of a job, made in its own environment or container, in a folder that stands in for a run's."""

import contextlib
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from clusterctl.doctor import hosts, job_paths, network, software
from clusterctl.doctor.cluster_checks import ClusterChecks, failures
from clusterctl.doctor.findings import CheckResult, Verdict, answers, fail, judge_probe, ok, outliers, unchecked
from clusterctl.errors import BadInput, ClusterctlError, NodeError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.node.doctor import cleanup, job_probes, scratch
from clusterctl.node.doctor.login import Memlock
from clusterctl.node.doctor.probe_runner import Facts
from clusterctl.node.doctor.storage import Space
from clusterctl.node.images import store
from clusterctl.node.run.model.plan import NodePlan
from clusterctl.node.run.slots.assignment import devices_of
from clusterctl.node.run.slots.visible_devices import wants_cpu
from clusterctl.node.run.slurm import client
from clusterctl.runs.images.distribution import identify_image
from clusterctl.runs.job.model import Job
from clusterctl.runs.launch import readiness
from clusterctl.runs.launch.preparation import new_run_id, snapshot_of
from clusterctl.runs.planning.allocation import Allocation, allocate_nodes, eligible_nodes
from clusterctl.runs.planning.plan import Plan, make_plan
from clusterctl.runs.slurm.submit import plan_submission
from clusterctl.runs.ssh.survey import collect_node_facts, survey
from clusterctl.session.agent import Agent
from clusterctl.session.remote import Session
from clusterctl.transfer.snapshot import Snapshot

# torch and DeepSpeed take this long to import from a cold network disk.
IMPORT_TIMEOUTS = 24
_MAX_CODE_BYTES = 4 * 1024**2


def program_text(name: str) -> str:
    return (Path(job_probes.__file__).parent / "programs" / f"{name}.py").read_text(encoding="utf-8")


@dataclass
class Sandbox:
    """The agents that run in a job's environment, on the nodes where it could be entered."""

    plan: Plan | None = None
    agents: dict[str, Agent] = field(default_factory=dict)
    results: list[CheckResult] = field(default_factory=list)

    async def clean_up(self, fleet: Fleet) -> None:
        """The agents would do so by themselves, but only after the command has returned."""
        await fleet.call(self.plan.allocation.compute_nodes if self.plan else (), cleanup.clean_up)

    def devices_on(self, node: str) -> int:
        assert self.plan
        lease, container = self.plan.node_templates[node]["lease"], self.plan.job.container
        is_on_cpus = (container and container.gpus == "none") or wants_cpu(self.plan.plan_as_worker(node)["env"])
        return len(devices_of(lease)) if lease and not is_on_cpus else 0


async def enter_job(fleet: Fleet, job: Job, limit: str | None, cluster: ClusterChecks) -> Sandbox:
    sandbox = Sandbox()
    try:
        sandbox.plan = plan = await _plan(fleet, job, limit, cluster, sandbox)
        code = await snapshot_of(fleet, job)
        readiness.require_program_in(code, plan)
    except NodesFailed as error:
        return replace(sandbox, plan=None, results=[*sandbox.results, *failures("job", dict(error.errors))])
    except ClusterctlError as error:
        verdict = fail(error.problem, error.fix or "Check the job.")
        return Sandbox(results=[*sandbox.results, *(("job", node.name, verdict) for node in cluster.nodes)])
    images = await _images(fleet, plan, sandbox) if job.container else {}
    files = _code_files(code)

    async def enter(session: Session) -> Agent:
        node = plan.plan_as_worker(session.node.name)
        if container := node["container"]:
            container["image"] = images[session.node.name]
        rendered = {name: os.fsencode(text) for name, text in node["files"].items()}
        own = node["workdir"] if job.workdir else None
        python = await session.call(scratch.populate, node, own, files | rendered)
        agent = await session.as_user(None, python) if python else session.agent
        await agent.call(job_probes.enter, node)
        return agent

    entered = await fleet.each(
        (node for node in plan.allocation.compute_nodes if not job.container or node.name in images), enter
    )
    sandbox.agents = entered.values
    sandbox.results += [
        *failures("job", entered.errors),
        *(("job", name, ok("can be planned and entered")) for name in sandbox.agents),
    ]
    return sandbox


async def _plan(fleet: Fleet, job: Job, limit: str | None, cluster: ClusterChecks, sandbox: Sandbox) -> Plan:
    """On every node that a launch might choose, if they are alike enough for one plan."""
    inventory = fleet.inventory
    unsure = {name for name, facts in cluster.facts.items() if (each := facts.get("accelerators")) and each["problem"]}
    unfit = unsure | {node.name for node in inventory.nodes if node.name not in cluster.facts}
    able = eligible_nodes(job, inventory, limit)
    skipped = unchecked("its accelerators cannot be listed", "Mend that first.")
    sandbox.results += [("job", node.name, skipped) for node in able if node.name in unsure]
    lenient = replace(job, recovery=replace(job.recovery, min_nodes=1))
    allocation = allocate_nodes(lenient, inventory, limit, unfit)
    others = [
        node
        for node in able
        if isinstance(job.nodes, int) and node.name not in unfit and node not in allocation.compute_nodes
    ]
    wide: Allocation = replace(allocation, spares=(*allocation.spares, *others))
    surveys = (await survey(fleet, job, wide.members, wide)).require_all()
    folders = (await fleet.call(wide.compute_nodes, scratch.make)).require_all()
    for name, folder in folders.items():
        surveys[name]["workdir"] = surveys[name]["workdir"] or posixpath.join(folder, "work")
    node_facts, run_id = await collect_node_facts(fleet, job, wide, surveys), new_run_id(job)
    with contextlib.suppress(BadInput):
        return make_plan(run_id, job, wide, node_facts)
    return make_plan(run_id, job, allocation, node_facts)


async def _images(fleet: Fleet, plan: Plan, sandbox: Sandbox) -> dict[str, str]:
    """A node that lacks the image is not given it: that may take an hour, and is the launch's work."""
    assert plan.job.container
    _, _, names = await identify_image(fleet, plan.job.container)

    async def find(session: Session) -> store.Image | None:
        engine = plan.node_facts[session.node.name].engine
        assert engine
        if engine["problem"]:
            raise NodeError(engine["problem"], engine["fix"])
        return await session.call(store.find, engine, names)

    held = await fleet.each(plan.allocation.compute_nodes, find)
    images = {name: image for name, image in held.values.items() if image}
    odd = outliers({name: image["content"][:12] for name, image in images.items()})
    sandbox.results += failures("image", held.errors)
    for name in held.values:
        verdict = ok("is there, and the same on all that have it")
        if name not in images:
            verdict = unchecked("the image is not there yet", "Launch the job once, which brings it to every node.")
        elif name in odd:
            verdict = fail(
                f"differs from the image {odd[name]}", "Remove it there, and the next launch copies the other."
            )
        sandbox.results.append(("image", name, verdict))
    return {name: image["id"] for name, image in images.items()}


def _code_files(code: Snapshot) -> dict[str, bytes]:
    """Set-up scripts and modules. Past the limit they are empty, which still tells the user's modules from others."""
    files, room = {}, _MAX_CODE_BYTES
    for entry in sorted(code.entries, key=lambda each: each["path"].count("/")):
        if "digest" in entry:
            source, size = code.sources[entry["digest"]]
            if entry["path"].endswith((".py", ".sh", ".env")) or "." not in entry["path"].rpartition("/")[2][1:]:
                files[entry["path"]] = source.read_bytes() if size <= room else b""
                room -= len(files[entry["path"]])
    return files


def _paths_of(plan: Plan, node: NodePlan) -> dict[str, str]:
    survey = plan.node_facts[node["node"]].survey
    paths = job_paths.named_paths(node, survey["home"])
    if not plan.job.container:
        paths[job_paths.WORK_ROOT] = (
            survey["workdir"] if plan.job.workdir and survey["workdir"] else survey["work_root"]
        )
    if (saved := plan.job.checkpoints) and saved.path.startswith(("/", "~")):
        paths[job_paths.CHECKPOINTS] = saved.folder(node["workdir"], survey["home"])
    return paths


async def check_job(fleet: Fleet, sandbox: Sandbox, cluster: ClusterChecks, seconds: float) -> list[CheckResult]:
    if not (plan := sandbox.plan):
        return []
    nodes = {name: plan.plan_as_worker(name) for name in sandbox.agents}
    paths: Mapping[str, dict[str, str]] = {name: _paths_of(plan, node) for name, node in nodes.items()}

    async def ask(session: Session) -> Facts:
        name = session.node.name
        needs, program = readiness.needs_of(plan, nodes[name]), readiness.program_of(plan.job, nodes[name])
        request: job_probes.Request = {
            "needs": needs,
            "script": program if program.endswith(".py") else None,
            "report_program": program_text("python_report"),
            "accelerator": plan.node_facts[name].accelerator if sandbox.devices_on(name) else None,
            "paths": paths[name],
            "seconds": seconds,
            "import_seconds": seconds * IMPORT_TIMEOUTS,
        }
        return await sandbox.agents[name].call(job_probes.probe_job, request)

    asked = await fleet.each((node for node in plan.allocation.compute_nodes if node.name in nodes), ask)
    facts, has_steps = asked.values, any(node["before"] for node in nodes.values())

    def shm(name: str, space: Space) -> list[Verdict]:
        return [hosts.shared_memory(space, sandbox.devices_on(name) > 1)]

    def memlock(name: str, limit: Memlock) -> list[Verdict]:
        return [hosts.memlock(limit, network.has_rdma(cluster.facts[name]), "Raise the container's 'memlock'.")]

    return [
        *failures("job", asked.errors),
        *software.check(facts, {name: sandbox.devices_on(name) for name in facts}, has_steps),
        *judge_probe("paths", "paths", facts, lambda *_: ()),
        *job_paths.check_paths(paths, answers("paths", facts), has_steps),
        *judge_probe("container_shm", "shm", facts, shm),
        *judge_probe("container_memlock", "memlock", facts, memlock),
    ]


async def ask_slurm(fleet: Fleet, job: Job) -> list[CheckResult]:
    """The one check of a job that can be made before Slurm has given it nodes."""
    login = fleet.inventory.nodes[0]
    try:
        submission = await plan_submission(fleet, job, None)
        readiness.require_program_in(await snapshot_of(fleet, job), submission.plan)
        if not submission.request.allocation:
            await (await fleet.session(login)).call(client.test_submission, submission.request.options)
        verdict = ok(f"Slurm would take {job.name}")
    except ClusterctlError as error:
        cause = next(iter(error.errors.values())) if isinstance(error, NodesFailed) else error
        verdict = fail(cause.problem, cause.fix or "Check 'slurm' in the job and the inventory.")
    unseen = Verdict("warn", "not checked: only Slurm reaches them", "Try them with a small job, such as hello.", False)
    return [("slurm", login.name, verdict), ("compute_nodes", login.name, unseen)]
