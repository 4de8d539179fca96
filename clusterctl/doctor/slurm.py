"""The one check of a job that can be made before Slurm has given it nodes."""

from clusterctl.doctor.findings import CheckResult, Verdict, fail, ok
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.node.run.slurm import client
from clusterctl.runs.job.model import Job
from clusterctl.runs.launch import readiness
from clusterctl.runs.launch.preparation import snapshot_of
from clusterctl.runs.slurm.submit import plan_submission


async def ask_slurm(fleet: Fleet, job: Job) -> list[CheckResult]:
    login = fleet.inventory.nodes[0]
    try:
        submission = await plan_submission(fleet, job, None)
        readiness.require_program_in(await snapshot_of(fleet, job), submission.plan)
        if not submission.request.allocation:
            await (await fleet.session(login)).call(client.would_take, submission.request.options)
        verdict = ok(f"Slurm would take {job.name}")
    except ClusterctlError as error:
        cause = next(iter(error.errors.values())) if isinstance(error, NodesFailed) else error
        verdict = fail(cause.problem, cause.fix or "Check 'slurm' in the job and the inventory.")
    unseen = Verdict("warn", "not checked: only Slurm reaches them", "Try them with a small job, such as hello.", False)
    return [("slurm", login.name, verdict), ("compute_nodes", login.name, unseen)]
