"""Checking a cluster, and a job on it. The nodes' agents do not survive this, so the fleet must serve nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from clusterctl import shipped
from clusterctl.doctor.cluster_checks import check_cluster
from clusterctl.doctor.findings import Finding, fold
from clusterctl.doctor.node_pairs import Rates
from clusterctl.service.core import Service

if TYPE_CHECKING:
    from clusterctl.runs.job.model import Job


@dataclass(frozen=True)
class DoctorResult:
    findings: list[Finding]
    matrices: Mapping[str, Rates] = field(default_factory=dict)  # By check.

    def as_json(self) -> dict[str, Any]:
        def link(check: str, pair: tuple[str, str], rate: float | str) -> dict[str, object]:
            figure, problem = (None, rate) if isinstance(rate, str) else (rate, None)
            return {"check": check, "from": pair[0], "to": pair[1], "bytes_per_second": figure, "problem": problem}

        links = [link(check, *each) for check, rates in self.matrices.items() for each in rates.items()]
        return {"findings": self.findings, "links": links}


async def doctor(service: Service, named: "Job | None", limit: str | None, deep: bool, timeout: float) -> DoctorResult:
    fleet, inventory = service.fleet, service.inventory
    cluster = await check_cluster(fleet, inventory.select(limit), timeout)
    if not (cluster.nodes and (named or deep or inventory.slurm is not None)):
        return DoctorResult(fold(cluster.results))
    # The plain check above is spared these imports.
    from clusterctl.doctor.deep import DeepTests
    from clusterctl.doctor.job_checks import ask_slurm, check_job, enter_job
    from clusterctl.runs.job.model import load_job

    job = named or load_job(shipped.JOBS / "hello/job.yaml", inventory, {}, ())
    if inventory.slurm is not None:
        return DoctorResult(fold(cluster.results + await ask_slurm(fleet, named or replace(job, nodes=1))))
    sandbox = await enter_job(fleet, job, limit, cluster)
    results, matrices = cluster.results + sandbox.results, {}
    if named:
        service.say(f"Trying {job.name} in its environment ...")
        results += await check_job(fleet, sandbox, cluster, timeout)
    if deep:
        tests = DeepTests(fleet, cluster, sandbox, timeout, service.say)
        await tests.run()
        results, matrices = results + tests.results, tests.matrices
    await sandbox.clean_up(fleet)
    return DoctorResult(fold(results), matrices)
