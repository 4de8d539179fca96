"""What srun starts on each node. The tasks find each other through files, and each copies its supervisor's record."""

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
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.control import preflight
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import CoordinatorStatus
from clusterctl.node.run.planning import node_plan
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import CopiedFolder, RunFolder
from clusterctl.node.run.slurm import programs
from clusterctl.node.run.slurm.submission import SEALED, NodeTable, Submission, substituted
from clusterctl.node.run.workdir import code_files
from clusterctl.node.run.workers.generated_files import write_generated_files
from clusterctl.node.statedir import state_dir

_POLL_SECONDS = 0.1
_RENEW_SECONDS = 5.0
_RENDEZVOUS_SECONDS = 300.0
# They describe the Slurm tasks. Launchers that find them would take each for a rank, or call srun themselves.
_SLURM_PREFIXES = ("SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_")


class _Aborted(Exception):
    """The run was stopped, or another node has said why it cannot start."""


def main(path: Path) -> int:
    # Slurm ends a job by signalling all of its processes. The copy has to go on until the others have ended.
    signal.signal(signal.SIGTERM, lambda *_: None)
    processes.adopt_orphans()
    task = _SlurmTask(Submission(path.resolve()))
    try:
        task.start()
        return task.stay()
    except _Aborted:
        return 1
    except (Refusal, OSError) as error:
        problem = [problem_of(error), error.fix if isinstance(error, Refusal) else ""]
        print(f"{task.name}: {problem[0]}", file=sys.stderr)
        write_json(task.shared.rendezvous / f"{task.name}.problem", problem)
        return 1
    finally:
        task.clean_up()


class _SlurmTask:
    def __init__(self, shared: Submission) -> None:
        self.shared = shared
        self.name = os.environ["SLURMD_NODENAME"]
        self._node_id = int(os.environ["SLURM_NODEID"])
        self._job_id = os.environ["SLURM_JOB_ID"]
        self._copy = CopiedFolder(shared.nodes / self.name)
        # Locks and sockets need a local disk.
        self._folder = RunFolder(state_dir() / "slurm" / f"{shared.path.name}.{self.name}")
        self._known: dict[str, str] = {}  # What the placeholders stand for.
        self._copied: dict[str, tuple[int, int]] = {}

    def start(self) -> None:
        arrived, shared, folder = time.time(), self.shared, self._folder
        startup = shared.unseal(os.environ.pop(SEALED))
        table: NodeTable = read_json(shared.node_table_file)
        spec = self._own_spec(table)
        for name in [name for name in os.environ if name.startswith(_SLURM_PREFIXES) and name != "SLURM_CONF"]:
            del os.environ[name]
        os.environ["CLUSTERCTL_SLURM_JOB"] = self._job_id
        self._make_folder(spec)
        for event, moment in (("synced", spec["launched"]), ("queued", spec["launched"]), ("admitted", arrived)):
            folder.note(event, time=moment, attempt=spec["first_attempt"])
        write_generated_files(folder, spec)
        for warning in code_files.check_links(spec["plan"], read_json(shared.origin_file)["code"]):
            print(f"{self.name}: {warning}", file=sys.stderr)
        assert spec["node_template"]
        workers = spec["workers"] if self.name in spec["workers"] else [*spec["workers"][:-1], self.name]
        plan = node_plan.worker_plan(spec["node_template"], workers, spec["compute_nodes"])
        preflight.check(spec["id"], plan, substituted(table["needs"], table["mark"], self._known))
        self._exchange("checked", None, len(table["node_templates"]))
        if self._node_id == 0:
            shared.pad_file.unlink(missing_ok=True)
            for_coordinator = {key: startup[key] for key in ("credentials", "notify_secrets")}
            # The coordinator inherits this, and so lives to give the verdict and its notice.
            handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
            write_json(shared.rendezvous / "port-0", daemon.spawn(folder, "coordinator", for_coordinator))
            signal.signal(signal.SIGTERM, handler)
        daemon.spawn(folder, "supervisor", {**startup, "coordinator_port": self._await("port", 1)[0]})

    def _own_spec(self, table: NodeTable) -> Spec:
        address, interface = self._own_address()
        found = self._exchange("arrived", [self.name, address, interface], len(table["node_templates"]))
        python, request = preflight.locate_python(table["wishes"]), table["wishes"]
        path = os.environ.get("PATH", os.defpath)
        self._known = {
            "python": python,
            "path": path if request["venv"] or request["conda"] else preflight.path_with(python, path),
        }
        for number, written in enumerate(found, start=1):
            self._known.update(zip((f"node{number}", f"address{number}", f"interface{number}"), written))
        placeholders = {**self.shared.launched_spec(), "node_template": table["node_templates"][self._node_id]}
        spec = cast(Spec, substituted(placeholders, table["mark"], self._known))
        if self._node_id and spec["checkpoints"] and (inherited := spec["checkpoints"]["inherit"]):
            inherited["folder"] = None  # On shared storage, one node does it for all.
        assert spec["node_template"]
        spec["plan"] = node_plan.idle_plan(self.name, address, spec["node_template"]["workdir"])
        return node_plan.with_workers(spec, spec["workers"])

    def _own_address(self) -> tuple[str, str]:
        """By the route to a peer, since a node's own name often resolves to loopback."""
        known = programs.node_addresses(os.environ["SLURM_STEP_NODELIST"])
        routes = (network.source_address_toward(peer) for at, peer in enumerate(known) if at != self._node_id)
        address = next((each for each in routes if each and not network.is_loopback(each)), "127.0.0.1")
        return address, network.interface_toward(address, None)

    def _exchange(self, topic: str, value: Any, count: int) -> list[Any]:
        write_json(self.shared.rendezvous / f"{topic}-{self._node_id}", value)
        return self._await(topic, count)

    def _await(self, topic: str, count: int) -> list[Any]:
        """By listing the folder. NFS remembers for a while that a name was not there, but asks anew for a listing."""
        wanted, deadline = [f"{topic}-{node_id}" for node_id in range(count)], time.monotonic() + _RENDEZVOUS_SECONDS
        while not set(wanted) <= set(names := os.listdir(self.shared.rendezvous)):
            if self.shared.stop_file.exists() or any(name.endswith(".problem") for name in names):
                raise _Aborted
            if time.monotonic() > deadline:
                fix = "Check that all nodes share the inventory's work_root."
                raise Refusal(f"not all of the job's nodes showed up within {_RENDEZVOUS_SECONDS:g} s", fix)
            time.sleep(_POLL_SECONDS)
        return [read_json(self.shared.rendezvous / name) for name in wanted]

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
        written, renewed_at = None, 0.0
        # Before the first copy. A record that was there without it would read as that of a dead supervisor.
        with contextlib.suppress(OSError):
            write_json(self._copy.path / CopiedFolder.ALIVE, ["supervisor"])
        while True:
            list(processes.reap())
            alive = [role for role in ("supervisor", "coordinator") if self._folder.is_alive(role)]
            with contextlib.suppress(OSError):  # A full or absent filesystem may yet come back.
                self._copy_changes()
                if alive != written or time.monotonic() - renewed_at > _RENEW_SECONDS:
                    write_json(self._copy.path / CopiedFolder.ALIVE, alive)
                    written, renewed_at = alive, time.monotonic()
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

    def clean_up(self) -> None:
        verdict, receipt = self._verdict(), self.shared.receipt()
        # The coordinator lingers to give notice, and to tell the verdict to nodes that were cut off.
        wait_until(lambda: not self._folder.is_alive("coordinator"), 0 if verdict and verdict["silent"] else 30)
        processes.send_signal(processes.descendants([os.getpid()], processes.living()), signal.SIGKILL)
        remove_tree(self._folder.path)
        # srun would wait for the Slurm task of a dead node until Slurm has given that up, with all other nodes held.
        has_lost_nodes = verdict and (verdict["silent"] or verdict["drained"])
        if self._node_id == 0 and has_lost_nodes and receipt and not receipt["is_step"]:
            time.sleep(_RENEW_SECONDS)
            self.shared.released_file.touch()
            with contextlib.suppress(Refusal):
                programs.run("scancel", self._job_id)
