"""What every run needs before it starts: an id, its secrets, and its code on the nodes."""

import asyncio
import os
import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from secrets import choice

from clusterctl.errors import BadInput, Place
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Inventory, Node
from clusterctl.node.run.control import preflight
from clusterctl.node.run.model.spec import Notify
from clusterctl.node.run.record import pinned_code
from clusterctl.runs.job.model import Job
from clusterctl.runs.job.notify import secret_names
from clusterctl.runs.launch.options import Say
from clusterctl.runs.launch.resume import Files, files_to_inherit
from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.status.view import RunStatus
from clusterctl.session import node_code
from clusterctl.session.remote import Session
from clusterctl.transfer.code_sync import sync_code
from clusterctl.transfer.secret_files import SecretFiles
from clusterctl.transfer.snapshot import Snapshot, take_snapshot
from clusterctl.units import counted, format_size

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


def new_run_id(job: Job) -> str:
    return f"{job.name}-{''.join(choice(_ID_LETTERS) for _ in range(6))}"


def survey_request(inventory: Inventory, job: Job, node: Node, is_worker: bool) -> preflight.SurveyRequest:
    return {
        "python": job.python or (None if job.venv or job.conda or job.container else node.python),
        "venv": job.venv,
        "conda": job.conda,
        "work_root": inventory.work_root,
        "workdir": job.workdir,
        "is_worker": is_worker,
        "has_slots": node.slots is not None,
    }


@dataclass(frozen=True)
class Secrets:
    for_ranks: dict[str, str]
    for_notices: dict[str, str]

    def given_to(self, node: str, plan: Plan) -> tuple[dict[str, str], dict[str, str]]:
        return self.for_ranks if node in plan.compute_nodes else {}, self.for_notices


def secrets_from_environment(job: Job) -> Secrets:
    return secrets_named(job.secrets, job.notify, Place(str(job.path)))


def secrets_named(for_ranks: Collection[str], notify: Notify | None, place: Place | None = None) -> Secrets:
    def values(names: Iterable[str]) -> dict[str, str]:
        if missing := [name for name in names if name not in os.environ]:
            problem = f"the job needs {', '.join(missing)} from your environment"
            raise BadInput(problem, f"Set it first: export {missing[0]}=...", place)
        return {name: os.environ[name] for name in names}

    return Secrets(values(for_ranks), values(secret_names(notify)))


async def snapshot_of(fleet: Fleet, job: Job) -> Snapshot:
    if not job.sync:
        return Snapshot([], {})
    saves_at = posixpath.normpath(job.checkpoints.path) if job.checkpoints else None
    return await asyncio.to_thread(take_snapshot, job.sync, SecretFiles(fleet.inventory, job.sync), saves_at)


async def prepare_files(
    fleet: Fleet, plan: Plan, records: Mapping[Node, str], code: Snapshot, resumed: RunStatus | None, say: Say
) -> Files:
    """Sees to what the run goes on from, and sends the code. `records` are the run's, by the node that gets each."""
    files = await files_to_inherit(fleet, plan, records, code, resumed, say) if plan.past or resumed else Files(code)
    for warning in files.code.warnings:
        say(f"warning: {warning}")
    if plan.job.sync and files.code.sources:
        sent = await sync_code(fleet, list(records), files.code, say)
        count = counted(sum("digest" in entry for entry in files.code.entries), "file")
        say(f"Synced {count} from {plan.job.sync}; {format_size(sent)} had to travel.")
    return files


async def keep_run_code(session: Session) -> str:
    """Gives its version."""
    if not await session.call(pinned_code.has, version := node_code.run_code_version()):
        await session.call(pinned_code.keep, version, node_code.run_code_packed())
    return version
