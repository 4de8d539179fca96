"""The thread that uploads this node's part of the checkpoint that the ledger names, and tries again if that fails."""

from __future__ import annotations

import os
import signal
import threading
import time
from typing import Any, Callable, NamedTuple, cast

from clusterctl.node import processes
from clusterctl.node.deadlines import wait_until
from clusterctl.node.files import read_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.checkpoints import names
from clusterctl.node.run.checkpoints.listing import Files
from clusterctl.node.run.checkpoints.parts import Manifest
from clusterctl.node.run.checkpoints.store import Store
from clusterctl.node.run.checkpoints.upload.view import View
from clusterctl.node.run.model.checkpoints import MAJOR_LEVEL, UploadLedger, UploadResult
from clusterctl.node.run.record.folder import RunFolder

ROLE = "upload"
_RETRY_SECONDS = (1, 3, 10, 30, 60)
_TRIES_AFTER_THE_END = 4
# Clients compare files' times in whole seconds.
_REST_SECONDS = 1.0
_CLOCK_SKEW_NS = 5 * 10**9
_POLL_SECONDS = 0.1
_KILL_SECONDS = 5.0

Spawn = Callable[[str, Any], Any]  # Starts a role outside the supervisor's tree, with the job's secrets.


class Order(NamedTuple):
    attempt: int
    node_rank: int
    serial: int
    name: str


class _Cancelled(Exception):
    pass


class _TimedOut(Refusal):
    pass


class Uploader:
    def __init__(self, folder: RunFolder, store: Callable[[], Store], spawn: Spawn) -> None:
        self._folder, self._store, self._spawn = folder, store, spawn
        self._assigned: tuple[Order, UploadLedger] | None = None
        self._changed = threading.Event()
        self._is_closed = False
        self._view: View | None = None
        self._uploaded: Files = {}
        self._uploaded_until = 0
        self._failures = 0
        self._last_failures: dict[int, int] = {}  # By attempt, since its ranks ended.
        self._rest_until = 0.0
        self.sent: Order | None = None
        self.finished: Order | None = None
        self.is_failing = False  # Only between two tries, so that one that may succeed is never cut short.
        self.problem: str | None = None
        self._thread = threading.Thread(target=self._run, name="uploader", daemon=True)
        self._thread.start()

    def assign(self, ledger: UploadLedger | None, attempt: int = 0, node_rank: int = 0) -> None:
        current = ledger["current"] if ledger else None
        serial = current["serials"][node_rank] if current else 0
        order = Order(attempt, node_rank, serial, current["name"] or "") if current and serial else None
        if (assigned := (order, ledger) if order and ledger else None) != self._assigned:
            if ledger and ledger["has_ended"] and attempt not in self._last_failures:
                self._last_failures[attempt] = self._failures = 0
                self._rest_until = min(self._rest_until, time.monotonic() + _REST_SECONDS)
            self._assigned = assigned
            self._changed.set()

    def has_given_up(self, attempt: int) -> bool:
        return self._last_failures.get(attempt, 0) >= _TRIES_AFTER_THE_END

    def close(self) -> None:
        self._is_closed, self._assigned = True, None
        self._changed.set()
        self._thread.join(2 * _KILL_SECONDS)

    def _run(self) -> None:
        self._end_command()  # A supervisor that was killed may have left one.
        while not self._is_closed:
            self._changed.clear()
            order = self._assigned[0] if (assigned := self._assigned) else None
            is_done = order and self.finished and order[:3] == self.finished[:3]
            if not assigned or not order or is_done or self.has_given_up(order.attempt):
                self._changed.wait()
            elif (rest := self._rest_until - time.monotonic()) > 0:
                self._changed.wait(rest)
            else:
                self._try(*assigned)

    def _try(self, order: Order, ledger: UploadLedger) -> None:
        self.is_failing, rest = False, _REST_SECONDS
        try:
            self._upload(order, ledger)
            self._failures, self.problem = 0, None
        except _Cancelled:
            pass
        except Exception as error:  # The run goes on without us, and `status` says so.
            reason = problem_of(error) if isinstance(error, (OSError, Refusal)) else f"{type(error).__name__}: {error}"
            self.problem = f"{order.name} could not be uploaded: {reason}"
            rest = _RETRY_SECONDS[min(self._failures, len(_RETRY_SECONDS) - 1)]
            self._failures += 1
            self.is_failing = self._failures > 1 or isinstance(error, _TimedOut)
            if order.attempt in self._last_failures:
                self._last_failures[order.attempt] += _TRIES_AFTER_THE_END // 2 if isinstance(error, _TimedOut) else 1
        self._rest_until = time.monotonic() + rest

    def _upload(self, order: Order, ledger: UploadLedger) -> None:
        store = self._store()
        if not (manifest := store.manifest("_".join(map(str, order[:3])))):
            raise Refusal("its files were changed or deleted meanwhile")
        if not self.finished or self.finished.attempt != order.attempt:
            # Other nodes may have uploaded the same paths in earlier attempts.
            self._uploaded, self._uploaded_until = {}, time.time_ns() if order.attempt > 1 else self._uploaded_until
        elif not ledger["has_ended"] and self._is_same_save(manifest):
            self.sent = self.finished = order
            return
        view = View(store, manifest, order.name, ledger["written"])
        try:
            view.add_files(self._uploaded, self._uploaded_until)
            if view.has_files:
                self._run_command(order, view)
            self.sent = order
            if view.pointers:
                while not self._ledger_for(order)["are_pointers_due"]:
                    time.sleep(_POLL_SECONDS)
                # Beside the files, since a command that mirrors the folder would otherwise delete those.
                view.add_pointers()
                self._run_command(order, view)
            self._uploaded, self.finished = manifest["files"], order
        finally:
            view.remove()

    def _is_same_save(self, manifest: Manifest) -> bool:
        """A file such as progress.json makes a new part every few seconds, which is not worth an upload."""
        part, logs = manifest["part"], set(manifest["logs"])
        changed = (path for path, file in manifest["files"].items() if not file.is_same(self._uploaded.get(path)))
        status_files = {kind for kind, version in part["versions"].items() if version["is_status_file"]}
        is_incidental = all(path in logs or names.kind_of(path) in status_files for path in changed)
        return is_incidental and part["level"] == MAJOR_LEVEL and not part["is_major"]

    def _ledger_for(self, order: Order) -> UploadLedger:
        if not (assigned := self._assigned) or assigned[0][:3] != order[:3]:
            raise _Cancelled
        return assigned[1]

    def _run_command(self, order: Order, view: View) -> None:
        self._ledger_for(order)
        self._folder.upload_file.unlink(missing_ok=True)
        try:
            self._spawn(ROLE, {"checkpoint": str(view.path), "name": order.name, "supervisor": os.getpid()})
            while self._folder.is_alive(ROLE):
                self._ledger_for(order)
                if warning := self._result().get("warning"):
                    self.problem = f"the upload of {order.name} may be hung: {warning}"
                time.sleep(_POLL_SECONDS)
        finally:
            self._end_command()
            self._uploaded_until = time.time_ns() + _CLOCK_SKEW_NS
        result = self._result()
        if problem := result.get("problem", "the process that ran its command was killed, or the disk is full"):
            raise (_TimedOut if result.get("has_timed_out") else Refusal)(problem)
        view.require_unchanged()

    def _result(self) -> UploadResult:
        return cast(UploadResult, read_json(self._folder.upload_file) or {})

    def _end_command(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            processes.send_signal(self._folder.living_daemons([ROLE]), number)
            wait_until(lambda: not self._folder.is_alive(ROLE), _KILL_SECONDS)
