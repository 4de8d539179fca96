"""A run's folder on one node, through which all of its files are read. docs/formats.md describes them."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import time
from pathlib import Path
from typing import Any, Iterable, Iterator

from clusterctl.node.files import read_json
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import NodeStatus
from clusterctl.node.run.record.migration import load_record, upgraded_event
from clusterctl.node.statedir import state_dir, state_dirs


def run_paths() -> list[Path]:
    return sorted((path for state in state_dirs() for path in (state / "runs").glob("*")), key=lambda path: path.name)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.spec_file = path / "spec.json"
        self.attempt_file = path / "attempt.json"
        self.origin_file = path / "origin.json"
        self.status_file = path / "status.json"
        self.term_file = path / "term.json"
        self.recheck_file = path / "recheck.json"
        self.events_file = path / "events.jsonl"
        self.stop_file = path / "stop"
        self.stopped_file = path / "stopped.json"
        self.successors_file = path / "successors.json"
        self.swept_file = path / "swept"
        self.reserve_file = path / "reserve"
        self.upload_file = path / "upload.json"
        self.code_file = path / "node.pyz"
        self.rank_socket = path / "ranks.sock"
        self.tools = path / "bin"
        self.logs = path / "logs"

    @classmethod
    def of(cls, run_id: str) -> RunFolder:
        """Readers may give the path of a copy in place of an id."""
        if os.path.isabs(run_id):
            return CopiedFolder(Path(run_id))
        paths = (state / "runs" / run_id for state in state_dirs())
        return cls(next(filter(os.path.isdir, paths), None) or state_dir() / "runs" / run_id)

    def find_spec(self) -> Spec | None:
        """As it was launched. None before the launch has written it, and after `clean`."""
        spec: Spec | None = load_record(self.spec_file)
        return spec

    def launched_spec(self) -> Spec:
        if not (spec := self.find_spec()):
            raise FileNotFoundError(errno.ENOENT, "The run's record is missing or damaged", str(self.spec_file))
        return spec

    def spec(self) -> Spec:
        """With the workers and the plan of the latest attempt."""
        return self.in_latest_attempt(self.launched_spec())

    def in_latest_attempt(self, spec: Spec) -> Spec:
        return {**spec, **(load_record(self.attempt_file) or {})}

    def status(self) -> NodeStatus | None:
        status: NodeStatus | None = load_record(self.status_file)
        return status

    def events(self) -> Iterator[dict[str, Any]]:
        with contextlib.suppress(FileNotFoundError), open(self.events_file, "rb") as file:
            for line in file:
                with contextlib.suppress(ValueError, KeyError, TypeError):  # A power cut can leave a damaged line.
                    if float((event := upgraded_event(json.loads(line)))["time"]):
                        yield event

    def requested_grace(self, default: float) -> float | None:
        """None unless a stop was asked for. An empty file is a request too, since a full disk allows no more."""
        if not self.stop_file.exists():
            return None
        grace = (read_json(self.stop_file) or {}).get("grace")
        return default if grace is None else float(grace)

    def is_stop_immediate(self) -> bool:
        """By `stop --grace 0`, rather than by the job's own `stop_grace`."""
        return self.requested_grace(default=1) == 0

    def note(self, event: str, **details: Any) -> None:
        line = json.dumps({"time": time.time(), "event": event, **details})
        # A full disk must not end a run.
        with contextlib.suppress(OSError), open(self.events_file, "a+b") as file:
            # Half a line, from a power cut, must not take this one with it.
            is_torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            file.write((b"\n" if is_torn else b"") + line.encode() + b"\n")

    def hold(self, role: str) -> int:
        """Be known as this role's living process. The kernel lets go of the lock however the process ends."""
        lock = os.open(self.path / f"{role}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        self.sign(lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        # systemd-tmpfiles leaves a locked folder alone, which matters under /var/tmp.
        fcntl.flock(os.open(self.path, os.O_RDONLY), fcntl.LOCK_SH)
        return lock

    @staticmethod
    def sign(lock: int) -> None:
        os.pwrite(lock, b"%-10d\n" % os.getpid(), 0)

    def is_alive(self, role: str) -> bool:
        try:
            with open(self.path / f"{role}.lock", "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def is_working(self) -> bool:
        """A supervisor whose ranks have all ended may live on, waiting for the verdict."""
        status = self.status()
        has_ended = status and status["report"]["phase"] == "ended" and not status["report"]["can_restart"]
        return self.is_alive("supervisor") and not has_ended

    def living_daemons(self, roles: Iterable[str] = ("supervisor", "coordinator", "upload")) -> set[int]:
        """While a lock is held, the id in it cannot have passed to another process."""
        return {int((self.path / f"{role}.lock").read_text()) for role in filter(self.is_alive, roles)}


class CopiedFolder(RunFolder):
    """Away from its node, where no lock can tell who is alive. Whoever keeps the copy fresh writes that down."""

    ALIVE = "alive.json"

    def is_alive(self, role: str) -> bool:
        return role in (read_json(self.path / self.ALIVE) or ())
