"""What srun starts on each node. The tasks meet through files, and each then keeps its supervisor's record copied."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any, cast

from clusterctl.node import network, processes
from clusterctl.node.deadlines import wait_until
from clusterctl.node.files import read_json, remove_tree, write_atomically, write_json
from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.run.control import preflight
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import CoordinatorStatus
from clusterctl.node.run.planning import node_plan
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import CopiedFolder, RunFolder
from clusterctl.node.run.slurm import programs
from clusterctl.node.run.slurm.submission import SEALED, NodeTable, Submission, filled_in
from clusterctl.node.run.workdir import code_files
from clusterctl.node.run.workers.generated_files import furnish
from clusterctl.node.statedir import state_dir

_POLL_SECONDS = 0.1
_RENEW_SECONDS = 5.0
_MEETING_SECONDS = 300.0
# They describe the Slurm tasks. Launchers that find them would take each for a rank, or call srun themselves.
_SLURMS_OWN = ("SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_")


class _Abandoned(Exception):
    """The run was stopped, or another node has said why it cannot start."""


def main(path: Path) -> int:
    # Slurm ends a job by signalling all of its processes. The copy has to go on until the others have ended.
    signal.signal(signal.SIGTERM, lambda *_: None)
    processes.adopt_orphans()
    slurm_task = _SlurmTask(Submission(path.resolve()))
    try:
        slurm_task.move_in()
        return slurm_task.stay()
    except _Abandoned:
        return 1
    except (Refusal, OSError) as error:
        problem = [error.problem, error.fix] if isinstance(error, Refusal) else [describe_os_error(error), ""]
        print(f"{slurm_task.name}: {problem[0]}", file=sys.stderr)
        write_json(slurm_task.shared.meeting / f"{slurm_task.name}.problem", problem)
        return 1
    finally:
        slurm_task.move_out()


class _SlurmTask:
    def __init__(self, shared: Submission) -> None:
        self.shared = shared
        self.name = os.environ["SLURMD_NODENAME"]
        self._seat = int(os.environ["SLURM_NODEID"])
        self._job_id = os.environ["SLURM_JOB_ID"]
        self._copy = CopiedFolder(shared.nodes / self.name)
        # Locks and sockets need a local disk.
        self._folder = RunFolder(state_dir() / "slurm" / f"{shared.path.name}.{self.name}")
        self._known: dict[str, str] = {}  # What the blanks stand for.
        self._copied: dict[str, tuple[int, int]] = {}

    def move_in(self) -> None:
        arrived, shared, folder = time.time(), self.shared, self._folder
        handover = shared.unseal(os.environ.pop(SEALED))
        seats: NodeTable = read_json(shared.seats_file)
        spec = self._own_spec(seats)
        for name in [name for name in os.environ if name.startswith(_SLURMS_OWN) and name != "SLURM_CONF"]:
            del os.environ[name]
        os.environ["CLUSTERCTL_SLURM_JOB"] = self._job_id
        self._make_folder(spec)
        for event, moment in (("synced", spec["launched"]), ("queued", spec["launched"]), ("admitted", arrived)):
            folder.note(event, time=moment, attempt=spec["first_attempt"])
        furnish(folder, spec)
        for warning in code_files.check_links(spec["plan"], read_json(shared.origin_file)["code"]):
            print(f"{self.name}: {warning}", file=sys.stderr)
        assert spec["node_template"]
        worker_set = spec["workers"] if self.name in spec["workers"] else [*spec["workers"][:-1], self.name]
        rehearsal = node_plan.seated_plan(spec["node_template"], worker_set, spec["compute_nodes"])
        preflight.check(spec["id"], rehearsal, filled_in(seats["needs"], seats["mark"], self._known))
        self._meet("checked", None, len(seats["node_templates"]))
        if self._seat == 0:
            shared.pad_file.unlink(missing_ok=True)
            for_coordinator = {key: handover[key] for key in ("credentials", "notify_secrets")}
            # The coordinator inherits this, and so lives to give the verdict and its notice.
            handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
            write_json(shared.meeting / "port-0", daemon.spawn(folder, "coordinator", for_coordinator))
            signal.signal(signal.SIGTERM, handler)
        daemon.spawn(folder, "supervisor", {**handover, "coordinator_port": self._await("port", 1)[0]})

    def _own_spec(self, seats: NodeTable) -> Spec:
        address, interface = self._whereabouts()
        found = self._meet("arrived", [self.name, address, interface], len(seats["node_templates"]))
        python, wishes = preflight.locate_python(seats["wishes"]), seats["wishes"]
        path = os.environ.get("PATH", os.defpath)
        self._known = {
            "python": python,
            "path": path if wishes["venv"] or wishes["conda"] else preflight.path_with(python, path),
        }
        for number, told in enumerate(found, start=1):
            self._known.update(zip((f"node{number}", f"address{number}", f"interface{number}"), told))
        blanks = {**self.shared.launched_spec(), "node_template": seats["node_templates"][self._seat]}
        spec = cast(Spec, filled_in(blanks, seats["mark"], self._known))
        if self._seat and spec["checkpoints"] and (inherited := spec["checkpoints"]["inherit"]):
            inherited["folder"] = None  # One node speaks for all on shared storage.
        assert spec["node_template"]
        if self.name in spec["workers"]:
            spec["plan"] = node_plan.seated_plan(spec["node_template"], spec["workers"], spec["compute_nodes"])
        else:
            spec["plan"] = node_plan.idle_plan(self.name, address, spec["node_template"]["workdir"])
        return spec

    def _whereabouts(self) -> tuple[str, str]:
        """By the route to a peer, since a node's own name often resolves to loopback."""
        known = programs.node_addresses(os.environ["SLURM_STEP_NODELIST"])
        routes = (network.source_address_toward(peer) for at, peer in enumerate(known) if at != self._seat)
        address = next((each for each in routes if each and not network.is_loopback(each)), "127.0.0.1")
        return address, network.interface_toward(address, None)

    def _meet(self, topic: str, word: Any, count: int) -> list[Any]:
        write_json(self.shared.meeting / f"{topic}-{self._seat}", word)
        return self._await(topic, count)

    def _await(self, topic: str, count: int) -> list[Any]:
        """By listing the folder. NFS remembers for a while that a name was not there, but asks anew for a listing."""
        wanted, deadline = [f"{topic}-{seat}" for seat in range(count)], time.monotonic() + _MEETING_SECONDS
        while not set(wanted) <= set(names := os.listdir(self.shared.meeting)):
            if self.shared.stop_file.exists() or any(name.endswith(".problem") for name in names):
                raise _Abandoned
            if time.monotonic() > deadline:
                fix = "Check that all nodes share the inventory's work_root."
                raise Refusal(f"not all of the job's nodes showed up within {_MEETING_SECONDS:g} s", fix)
            time.sleep(_POLL_SECONDS)
        return [read_json(self.shared.meeting / name) for name in wanted]

    def _make_folder(self, spec: Spec) -> None:
        folder, copy = self._folder, self._copy
        remove_tree(folder.path)
        folder.path.mkdir(parents=True)
        copy.logs.mkdir(parents=True, exist_ok=True)
        # What only grows is written straight to the copy. The curves go on from where an earlier job left them.
        for name in (copy.logs.name, "events.jsonl"):
            (folder.path / name).symlink_to(copy.path / name)
        copy.attempt_file.unlink(missing_ok=True)
        for earlier in filter(Path.exists, (copy.path / "progress.json", copy.path / "samples.json")):
            shutil.copy(earlier, folder.path)
        shutil.copy(self.shared.code_file, folder.code_file)
        write_json(folder.spec_file, spec)

    def stay(self) -> int:
        """Gives 0 if the run has succeeded, so that Slurm's own records say the same."""
        told, renewed_at = None, 0.0
        # Before the first copy. A record that was there without it would read as that of a dead supervisor.
        with contextlib.suppress(OSError):
            write_json(self._copy.path / CopiedFolder.ALIVE, ["supervisor"])
        while True:
            list(processes.reap())
            alive = [role for role in ("supervisor", "coordinator") if self._folder.is_alive(role)]
            with contextlib.suppress(OSError):  # A full or absent filesystem may yet come back.
                self._copy_changes()
                if alive != told or time.monotonic() - renewed_at > _RENEW_SECONDS:
                    write_json(self._copy.path / CopiedFolder.ALIVE, alive)
                    told, renewed_at = alive, time.monotonic()
            if "supervisor" not in alive and not (alive and self._verdict() is None):
                return int(not (verdict := self._verdict()) or verdict["state"] != "succeeded")
            time.sleep(_POLL_SECONDS)

    def _verdict(self) -> CoordinatorStatus | None:
        run = status["run"] if (status := self._folder.status()) else None
        return run if run and run["ended"] else None

    def _copy_changes(self) -> None:
        pairs = [(path, self._copy.path / path.name) for path in sorted(self._folder.path.glob("*.json"))]
        if self.shared.stop_file.name in os.listdir(self.shared.path):
            pairs += [(self.shared.stop_file, folder.stop_file) for folder in (self._folder, self._copy)]
        for source, target in pairs:
            status = source.stat()
            if self._copied.get(str(target)) != (version := (status.st_ino, status.st_mtime_ns)):
                write_atomically(target, source.read_bytes())
                self._copied[str(target)] = version

    def move_out(self) -> None:
        verdict, receipt = self._verdict(), self.shared.receipt()
        # The coordinator lingers to give notice, and to tell the verdict to nodes that were cut off.
        wait_until(lambda: not self._folder.is_alive("coordinator"), 0 if verdict and verdict["silent"] else 30)
        processes.send_signal(processes.descendants([os.getpid()], processes.living()), signal.SIGKILL)
        remove_tree(self._folder.path)
        # srun would wait for the Slurm task of a dead node until Slurm has given that up, with all other nodes held.
        if (
            self._seat == 0
            and verdict
            and (verdict["silent"] or verdict["drained"])
            and receipt
            and not receipt["is_step"]
        ):
            time.sleep(_RENEW_SECONDS)
            self.shared.released_file.touch()
            with contextlib.suppress(Refusal):
                programs.ask("scancel", self._job_id)
