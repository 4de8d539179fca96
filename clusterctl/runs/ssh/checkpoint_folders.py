"""Asking the nodes where a job's checkpoints go, whether that folder is shared, and what a resumed run left."""

import secrets
from collections.abc import Collection, Mapping

from clusterctl import nodeset
from clusterctl.errors import BadInput
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.checkpoints import probe
from clusterctl.node.run.control import installation
from clusterctl.node.run.model.checkpoints import Inheritance
from clusterctl.runs.job.checkpoints import Checkpoints
from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.status.view import RunState, RunStatus
from clusterctl.session.remote import Session


class PartlyShared(BadInput):
    pass


async def settle_checkpoints(fleet: Fleet, plan: Plan, resumed: RunStatus | None) -> None:
    """Writes each node's settings into its record."""
    if not (checkpoints := plan.job.checkpoints):
        return
    nodes, run_id = list(plan.allocation.members), plan.id
    # They will never have ranks, and so need not see storage that the others share.
    bystanders = plan.nodes.keys() - plan.compute_nodes.keys()
    homes = {name: facts.survey["home"] for name, facts in plan.node_facts.items()}
    written = {node.name: checkpoints.folder(plan.nodes[node.name]["workdir"], homes[node.name]) for node in nodes}
    folders, seen = await _probe(fleet, nodes, run_id, written, bystanders)
    with_ranks = [name for name in folders if name not in bystanders]
    sharing = [name for name in with_ranks if seen[name] > 1]
    if sharing and min(seen[name] for name in with_ranks) < len(with_ranks):
        problem = f"only some of the nodes share {folders[sharing[0]]}: {nodeset.fold(sharing)}"
        fix = "Choose a folder that all of the job's nodes share, or one that none do."
        raise PartlyShared(problem, fix, checkpoints.place)
    inherited = await _inheritances(fleet, nodes, checkpoints, homes, resumed, bool(sharing)) if resumed else {}
    own = {name: checkpoints.settings(folder, seen[name] > 1, inherited.get(name)) for name, folder in folders.items()}
    (await fleet.each(nodes, lambda s: s.call(installation.keep_checkpoints, run_id, own[s.node.name]))).require_all()


async def _probe(
    fleet: Fleet, nodes: list[Node], run_id: str, written: Mapping[str, str], bystanders: Collection[str]
) -> tuple[dict[str, str], dict[str, int]]:
    """Each node's folder, and how many of the nodes have that very one."""
    prefix = secrets.token_hex(4)
    marks = {node.name: f"{prefix}-{number}" for number, node in enumerate(nodes)}

    async def leave_mark(session: Session) -> str:
        name = session.node.name
        return await session.call(probe.leave_mark, written[name], run_id, marks[name], name in bystanders)

    folders = (await fleet.each(nodes, leave_mark)).require_all()
    seen = await fleet.each(nodes, lambda s: s.call(probe.count_marks, folders[s.node.name], run_id, prefix))
    await fleet.each(nodes, lambda s: s.call(probe.remove_mark, folders[s.node.name], run_id, marks[s.node.name]))
    return folders, seen.require_all()


async def _inheritances(
    fleet: Fleet,
    nodes: list[Node],
    checkpoints: Checkpoints,
    homes: Mapping[str, str],
    resumed: RunStatus,
    is_shared: bool,
) -> dict[str, Inheritance]:
    """A run that had no `checkpoints` is taken to have saved where this job does."""
    places = (await fleet.call(nodes, probe.former_place, resumed.id)).require_all()
    workers: list[str] = resumed.as_json()["nodes"]
    node_ranks = {node.name: workers.index(then) for then, node in resumed.hosts.items() if then in workers}
    if not any(places.values()):
        raise BadInput(f"none of the nodes of {resumed.id} answers", "Its checkpoints are on them.")
    inherited: dict[str, Inheritance] = {}
    is_handed_on = False
    for name, place in sorted(places.items(), key=lambda each: each[0] not in node_ranks):
        workdir, folder, was_shared = place or ("", None, False)
        was_shared = was_shared if folder else is_shared
        # On shared storage, one node hands the folder on for all.
        hands_on = place and not (was_shared and is_handed_on)
        is_handed_on |= bool(place) and was_shared
        inherited[name] = {
            "run": resumed.id,
            "folder": (folder or checkpoints.folder(workdir, homes[name])) if hands_on else None,
            "is_shared": was_shared,
            "node_rank": node_ranks.get(name),
            "node_count": len(workers),
            "has_succeeded": resumed.state == RunState.SUCCEEDED,
        }
    return inherited
