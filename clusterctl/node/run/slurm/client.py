"""What the controller does on a login node: submit a run, see how it stands, and stop it."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Callable, Collection, Mapping, TypedDict

from clusterctl.node.files import read_json, remove_tree, write_atomically, write_json
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.control import installation, lifecycle
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record import inspection
from clusterctl.node.run.record.folder import CopiedFolder
from clusterctl.node.run.slurm import programs
from clusterctl.node.run.slurm.programs import JobState
from clusterctl.node.run.slurm.submission import FORMAT, SEALED, NodeTable, Receipt, Submission, submissions_folder

ENDED = (
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT",
)  # fmt: skip
# Slurm's administrators ask that it is not polled often.
_POLL_SECONDS = 5.0
# A Slurm task renews its copy every few seconds, and NFS may show that a minute late.
_STALE_SECONDS = 90.0
_ENDING_SECONDS = 45.0
# A run would not work, or could not be found again, with these. No option that we give undoes them.
_HARMFUL_DEFAULTS = ("SBATCH_ARRAY_INX", "SBATCH_ERROR", "SBATCH_WAIT")

_cache_lock = threading.Lock()
_cached_jobs: list[tuple[float, dict[str, JobState]]] = []


class JobView(TypedDict):
    record: str
    spec: dict[str, Any]  # With its placeholders filled in, once a node has done that.
    workdir: str
    receipt: Receipt | None
    job: JobState | None  # None once Slurm has forgotten it.
    is_live: bool
    is_stopped: bool
    is_released: bool  # By the run itself, after its verdict.
    output: str  # The end of what Slurm and the Slurm tasks have printed.
    problems: dict[str, list[str]]  # By node: why it could not start, and the fix.
    node_views: list[inspection.NodeView]
    last_written: float


def record_of(work_root: str, run_id: str) -> str:
    return str(submissions_folder(work_root) / run_id)


def submit(
    work_root: str, spec: Spec, origin: installation.Origin, version: str, table: NodeTable, script: str,
    secrets: dict[str, Any], allocation: str | None, old_workdir: str | None, without: Collection[str] = (),
) -> str:  # fmt: skip
    """Gives the path of the run's record."""
    submissions_folder(work_root).parent.mkdir(parents=True, exist_ok=True)
    submissions_folder(work_root).mkdir(mode=0o700, exist_ok=True)
    folder = Submission(Path(record_of(work_root, spec["id"])))
    installation.install_record(folder, spec, origin, version, old_workdir, without)
    try:
        remove_tree(folder.rendezvous)
        folder.rendezvous.mkdir()
        write_json(folder.node_table_file, table)
        write_atomically(folder.script_file, script.encode())
        # Where this machine is the login node, the secrets are in our own environment.
        withheld = {*secrets["secrets"], *secrets["notify_secrets"]}
        env = {name: value for name, value in os.environ.items() if name not in withheld}
        env[SEALED] = folder.seal(secrets)
        job_id = _start_step(folder, env, allocation) if allocation else _submit_script(folder, script, env)
    except (Refusal, OSError):
        folder.pad_file.unlink(missing_ok=True)
        if spec["first_attempt"] == 1:
            lifecycle.remove(str(folder.path))
        raise
    receipt: Receipt = {
        "format": FORMAT,
        "first_attempt": spec["first_attempt"],
        "job": job_id,
        "is_step": bool(allocation),
        "time": time.time(),
    }
    write_json(folder.receipt_file, receipt)
    _cached_jobs.clear()
    return str(folder.path)


def _sbatch(arguments: list[str], env: Mapping[str, str], cwd: str = "/") -> str:
    kept = {name: value for name, value in env.items() if name not in _HARMFUL_DEFAULTS}
    return programs.run("sbatch", *arguments, cwd=cwd, env=kept)


def _submit_script(folder: Submission, script: str, env: dict[str, str]) -> str:
    """The login's SBATCH_ variables outrank a script's directives, and only the command line outranks them."""
    options = re.findall(r"(?m)^#SBATCH (.+)", script)
    output = _sbatch(["--parsable", *options, folder.script_file.name], env, str(folder.path))
    return output.split()[-1].partition(";")[0]


def _start_step(folder: Submission, env: dict[str, str], allocation: str) -> str:
    env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), os.path.dirname(programs.program("srun"))])
    with open(folder.output_file, "ab") as output:
        subprocess.Popen(
            ["/bin/sh", folder.script_file.name],
            cwd=folder.path,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    return allocation


def test_submission(script_options: list[str]) -> None:
    _sbatch(["--test-only", *script_options, "--wrap=true"], os.environ)


def _jobs(not_older_than: float) -> dict[str, JobState]:
    with _cache_lock:
        if not _cached_jobs or time.monotonic() - _cached_jobs[0][0] > not_older_than:
            _cached_jobs[:] = [(time.monotonic(), programs.own_jobs())]
        return _cached_jobs[0][1]


def view_jobs(work_root: str) -> list[JobView]:
    paths = sorted(submissions_folder(work_root).glob("*"))
    return [each for each in (view_job(str(path)) for path in paths) if each]


def view_job(record: str) -> JobView | None:
    folder = Submission(Path(record))
    if not (specs := inspection.common_specs([record])):
        return None
    spec, receipt = specs[record], folder.receipt()
    receipt = receipt if receipt and receipt["first_attempt"] == spec["first_attempt"] else None
    # Asked before the files are read: a job that was gone by then has written its last.
    job = _state_of(receipt) if receipt else None
    if receipt and job and not receipt["is_step"] and job["name"] != spec["id"]:
        job = None  # Slurm has given its number to another.
    is_released = folder.released_file.exists()
    is_live = bool(receipt and job and job["state"] not in ENDED and not (receipt["is_step"] and is_released))
    is_suspended = bool(job and job["state"] in ("SUSPENDED", "STOPPED"))
    node_views = list(filter(None, (_view_of(path, is_live, is_suspended) for path in sorted(folder.nodes.glob("*")))))
    current = [each["record"] for each in node_views if each["first_attempt"] == spec["first_attempt"]]
    problems = {path.stem: read_json(path) for path in folder.rendezvous.glob("*.problem")}
    if not is_live and receipt:
        folder.pad_file.unlink(missing_ok=True)
    return {
        "record": record,
        "spec": inspection.common_specs(current[:1])[current[0]] if current else spec,
        "workdir": folder.launched_spec()["plan"]["workdir"],
        "receipt": receipt,
        "job": job,
        "is_live": is_live,
        "is_stopped": folder.stop_file.exists(),
        "is_released": is_released,
        "output": _end_of(folder.output_file),
        "problems": {node: problem for node, problem in problems.items() if problem},
        "node_views": node_views,
        "last_written": max(
            path.stat().st_mtime for path in (folder.spec_file, folder.output_file, folder.stop_file) if path.exists()
        ),
    }


def _state_of(receipt: Receipt) -> JobState | None:
    """Asked often only just after the submission, and anew if the answer at hand is from before it."""
    age = time.time() - receipt["time"]
    return _jobs(min(age, 0.5 if age < 10 else _POLL_SECONDS)).get(receipt["job"])


def _view_of(path: Path, is_live: bool, is_suspended: bool) -> inspection.NodeView | None:
    if node_view := inspection.view_of(str(path)):
        renewed = path / CopiedFolder.ALIVE
        is_fresh = renewed.exists() and (is_suspended or time.time() - renewed.stat().st_mtime < _STALE_SECONDS)
        if not (is_live and is_fresh):
            node_view["supervisor_alive"] = node_view["coordinator_alive"] = False
    return node_view


def _end_of(path: Path) -> str:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 16_384, 0))
        return file.read().decode(errors="replace")
    return ""


def stop(record: str, grace: float | None) -> None:
    """Returns when Slurm has let go of the job. Its ranks first get their grace from the supervisors, as over SSH."""
    folder = Submission(Path(record))

    def ends_or(condition: Callable[[JobView], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            _cached_jobs.clear()
            if not (view := view_job(record)) or not view["is_live"] or condition(view):
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(1)

    if ends_or(lambda _: False, 0):
        return
    lifecycle.request_stop(record, grace)
    spec, receipt = folder.launched_spec(), folder.receipt()
    assert receipt
    timeout = (folder.requested_grace(spec["stop_grace"]) or 0) + spec["save_time"] * bool(spec["save_signal"])
    ends_or(lambda view: not any(each["supervisor_alive"] for each in view["node_views"]), timeout + _ENDING_SECONDS)
    if not folder.is_stop_immediate() and (seconds := lifecycle.upload_seconds(spec)):
        ends_or(lambda view: not any(map(_is_uploading, view["node_views"])), seconds)
    if not ends_or(lambda view: False, 2 if folder.nodes.exists() else 0):
        _cancel(receipt, spec["id"])
    if not ends_or(lambda _: False, 2 * _ENDING_SECONDS):
        raise Refusal(f"Slurm's job {receipt['job']} has been cancelled, and has not ended yet", "See: squeue --me")


def _is_uploading(node_view: inspection.NodeView) -> bool:
    return node_view["supervisor_alive"] and lifecycle.is_uploading(node_view["status"])


def _cancel(receipt: Receipt, run_id: str) -> None:
    targets = [receipt["job"]]
    if receipt["is_step"]:  # The allocation is the user's.
        steps = programs.run("squeue", "--noheader", "--steps", f"--jobs={receipt['job']}", "--format=%i %j")
        targets = [line.split()[0] for line in steps.splitlines() if line.endswith(f" {run_id}")]
    if targets:
        programs.run("scancel", *targets)
