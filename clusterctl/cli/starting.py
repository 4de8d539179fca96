"""What `launch` and `restart` do once they have a job: start it, say so, and perhaps follow it to its end."""

import asyncio
import json
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clusterctl import nodeset
from clusterctl.cli import options, run_report, terminal
from clusterctl.cli.commands.logs import show_logs
from clusterctl.doctor.preflight import glance_at
from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.runs.job.model import Job
from clusterctl.runs.logs.log_reader import LogQuery
from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.ssh.launch import launch, secrets_from_environment, snapshot_of
from clusterctl.runs.ssh.reservation import Busy, reserve
from clusterctl.runs.ssh.restart import Wishes, drain_the_dead, plan_restart
from clusterctl.runs.ssh.survey import place
from clusterctl.runs.ssh.takeover import await_fence, require_own_checkpoint_folder, take_over
from clusterctl.runs.ssh.watch import list_runs
from clusterctl.runs.status.last_launch import note_launch
from clusterctl.runs.status.view import Run
from clusterctl.transfer.snapshot import Snapshot

if TYPE_CHECKING:
    from clusterctl.runs.slurm.submit import Submission


@dataclass(frozen=True)
class Starter:
    """Its methods say whether every rank started and, with `follow`, whether the run then succeeded."""

    fleet: Fleet
    follow: bool
    as_json: bool
    note: bool = True
    queue: bool = False
    skip_checks: bool = False

    async def launch(self, job: Job, limit: str | None, resume_from: str | None = None) -> bool:
        secrets = secrets_from_environment(job)
        resumed = await run_report.find_run(self.fleet, resume_from) if resume_from else None
        if self.fleet.inventory.slurm is not None:
            return await self._submit(job, limit, resumed)
        plan = await place(self.fleet, job, limit, terminal.say, resumed, self.queue)
        if resumed:
            _require_resumable(resumed, plan)
            await await_fence(self.fleet, resumed, terminal.say)
        await require_own_checkpoint_folder(self.fleet, plan, resumed.unreachable if resumed else {})
        await self._check(plan)
        code = await snapshot_of(self.fleet, plan.job)
        starting = launch(self.fleet, plan, code, secrets, terminal.say, self._awaits_steps, resumed)
        return await self._start(plan, starting, job.recovery.restarts)

    async def restart(self, run: Run, wishes: Wishes) -> bool:
        if run.slurm:
            return await self._submit_again(run, wishes)
        plan, code = await plan_restart(self.fleet, run, wishes, terminal.say)
        await require_own_checkpoint_folder(self.fleet, plan, run.unreachable)
        await self._check(plan)
        return await self._go_on(run, wishes, plan, code, plan.job.recovery.restarts)

    @property
    def _awaits_steps(self) -> bool:
        return not (self.follow or self.queue)

    async def _submit(self, job: Job, limit: str | None, resumed: Run | None) -> bool:
        from clusterctl.runs.slurm.submit import plan_submission  # Other launches are spared its imports.

        submission = await plan_submission(self.fleet, job, limit)
        if resumed:
            _require_resumable(resumed, submission.plan)
        return await self._hand_to_slurm(submission, await snapshot_of(self.fleet, submission.plan.job), resumed)

    async def _submit_again(self, run: Run, wishes: Wishes) -> bool:
        from clusterctl.runs.slurm.submit import plan_resubmission

        submission, code = await plan_resubmission(self.fleet, run, wishes, terminal.say)
        return await self._hand_to_slurm(submission, code, _inherits_from(run, submission.plan))

    async def _hand_to_slurm(self, submission: "Submission", code: Snapshot, resumed: Run | None) -> bool:
        from clusterctl.runs.slurm.submit import submit

        secrets = secrets_from_environment(submission.plan.job)
        starting = submit(self.fleet, submission, code, secrets, terminal.say, self._awaits_steps, resumed)
        return await self._start(submission.plan, starting, restarts_left=0)

    async def _check(self, plan: Plan) -> None:
        if not self.skip_checks:
            await glance_at(self.fleet, plan, terminal.warn)

    async def _go_on(self, run: Run, wishes: Wishes, plan: Plan, code: Snapshot, restarts_left: int) -> bool:
        secrets = secrets_from_environment(plan.job)
        try:
            plan = await reserve(self.fleet, plan)
        except Busy as busy:
            fix = f"To wait for them: {options.follow_up(f'launch JOB --queue --resume-from {run.id}')}"
            raise ClusterctlError(busy.problem, fix) from None
        await take_over(self.fleet, run, plan, wishes.force, terminal.say)
        await drain_the_dead(self.fleet, run, plan)
        starting = launch(self.fleet, plan, code, secrets, terminal.say, self._awaits_steps, _inherits_from(run, plan))
        return await self._start(plan, starting, restarts_left)

    async def _start(self, plan: Plan, starting: Awaitable[Run], restarts_left: int) -> bool:
        try:
            run = await starting
        except asyncio.CancelledError:
            terminal.say("\nThe launch was interrupted, and what it had started is stopped.")
            raise
        if self.note:
            note_launch(self.fleet.inventory, run)
        if run.started:
            again = f", attempt {run.attempt}" if run.attempt > 1 else ""
            spares = f"; spare: {nodeset.fold(run.spares)}" if run.spares else ""
            terminal.say(f"Started {run.id}{again}: {run_report.size_text(run)}{spares}.")
        elif run.state == "queued":
            terminal.say("\n  ".join([f"Queued {run.id}: {run_report.size_text(run)}.", *run.waits_for]))
        if self.as_json:
            print(json.dumps(run.as_json()), flush=True)
        elif not self.follow:
            print(run.id, flush=True)
        if run.is_over and not run.started:
            run_report.announce_end(run)
            return False
        if not self.follow:
            terminal.say(f"Follow it: {options.follow_up(f'logs {run.id} --follow')}")
            return True
        return await self._follow(plan, run, run.spec["first_attempt"], restarts_left)

    async def _follow(self, plan: Plan, run: Run, first: int, restarts_left: int) -> bool:
        run = await show_logs(self.fleet, run, LogQuery(first_attempt=first), follow=True, as_json=self.as_json)
        restarts_left -= run.attempt - first
        if run.state == "lost" and restarts_left > 0:
            return await self._take_over(plan, run, restarts_left - 1)
        if self.as_json:
            print(json.dumps(run.as_json()), flush=True)
        if run.state == "succeeded" and plan.gathers_outputs:
            from clusterctl.cli.commands.outputs import gather_outputs  # Other launches are spared its imports.

            terminal.say(f"Its outputs: {', '.join(await gather_outputs(self.fleet, run))}")
        return run.state == "succeeded"

    async def _take_over(self, plan: Plan, lost: Run, restarts_left: int) -> bool:
        runs, _ = await list_runs(self.fleet)
        run, wishes = next((each for each in runs if each.id == lost.id), lost), Wishes(is_unattended=True)
        try:
            next_plan, code = await plan_restart(self.fleet, run, wishes, terminal.say)
        except ClusterctlError:
            if (run := await run_report.outwait_cut(self.fleet, run)).is_over:
                raise
            terminal.say(f"{run.id} goes on.")
            return await self._follow(plan, run, lost.attempt + 1, restarts_left)
        terminal.say("Restarting it from here, as its coordinator is gone.")
        return await self._go_on(run, wishes, next_plan, code, restarts_left)


def _inherits_from(run: Run, plan: Plan) -> Run | None:
    """A restarted run with no account of its checkpoints inherits them as a new one would."""
    has_account = run.state != "succeeded" and run.spec["checkpoints"]
    return run if plan.job.checkpoints and not has_account else None


def _require_resumable(resumed: Run, plan: Plan) -> None:
    if not (resumed.is_over or resumed.state == "stopping") or resumed.may_revive:
        problem = f"{resumed.id} is {resumed.state}" + (", and may yet go on" if resumed.may_revive else "")
        raise ClusterctlError(problem, f"Stop it first: {options.follow_up(f'stop {resumed.id}')}")
    if plan.job.checkpoints:
        return
    fix = "Name the folder that it saves in with 'checkpoints:' in the job, and clusterctl brings them to every node."
    if plan.job.workdir:
        raise BadInput(
            "with its own 'workdir' and no 'checkpoints', the job has nowhere to put the old run's files", fix
        )
    if not resumed.slurm and (new := [name for name in plan.workers if name not in resumed.workdirs_by_host()]):
        raise ClusterctlError(f"{resumed.id} has no files on {nodeset.fold(new)}", fix)
