"""The supervisor's side of the checkpoints: it runs the watcher, the replicator, the replica server and the uploader.

Its public methods only set state, so that a slow disk cannot hold the supervisor up. Its threads do all the I/O.
"""

from __future__ import annotations

import contextlib
import copy
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from clusterctl.node import tls
from clusterctl.node.refusal import describe_os_error
from clusterctl.node.run.checkpoints.detect.completeness import RankState, confirmed_until
from clusterctl.node.run.checkpoints.detect.part_description import Position
from clusterctl.node.run.checkpoints.detect.watcher import Watcher
from clusterctl.node.run.checkpoints.ledger import EMPTY, SECURED_TO_FORGET, proven_levels
from clusterctl.node.run.checkpoints.parts import AttemptRecord, new_record
from clusterctl.node.run.checkpoints.replicate.replica_server import ReplicaServer
from clusterctl.node.run.checkpoints.replicate.replicator import Replicator
from clusterctl.node.run.checkpoints.replicate.retention import Retention
from clusterctl.node.run.checkpoints.restore.choice import Offer
from clusterctl.node.run.checkpoints.restore.offers import make_offer
from clusterctl.node.run.checkpoints.store import Store, store_of
from clusterctl.node.run.checkpoints.upload import schedule
from clusterctl.node.run.checkpoints.upload.uploader import Spawn, Uploader
from clusterctl.node.run.model.checkpoints import (
    EMPTY_LEVEL,
    MINOR_LEVEL,
    CheckpointReport,
    Ledger,
    Nan,
    Settings,
    UploadReport,
    UploadStatus,
)
from clusterctl.node.run.record.folder import RunFolder

_SCAN_SECONDS = 0.1
# However large the folder, scanning it takes about a fiftieth of one core.
_SLEEP_PER_WORK = 50
# Around a save it may take a sixth. To rest for as long as usual after following one could be to miss the next, and
# with it the chance to learn what a whole one has, time after time.
_SLEEP_PER_WORK_ON_A_SAVE, _AROUND_A_SAVE_SECONDS = 5, 2.0
_LONGEST_SLEEP_SECONDS = 10
_CLOSE_SECONDS = 20


@dataclass
class _Attempt:
    position: Position
    since: int
    began_at: float
    nan_at: float | None = None  # Seconds after `began_at`.
    step: int | None = None
    stepped_at: float | None = None
    printed_saved_at: float | None = None
    rank_state: RankState = RankState.RUNNING
    is_over: bool = False
    is_settled: bool = False  # The last scan is done.
    has_succeeded: bool = False
    is_final: bool = False  # So is one after all nodes' last writes.
    has_initial_part: bool | None = None  # None until the folder is watched.
    watcher: Watcher | None = None
    retention: Retention | None = None

    def confirmed_until(self) -> float:
        """By this node's evidence."""
        pointed_at, saved_again_at = (self.watcher.pointed_at, self.watcher.saved_again_at) if self.watcher else (0, 0)
        done, went_on = (self.printed_saved_at, pointed_at), (self.stepped_at, saved_again_at)
        return confirmed_until(done, went_on, self.began_at)


def _idle(attempt: int, node_rank: int | None, node_count: int) -> CheckpointReport:
    return {
        "attempt": attempt,
        "writer_info": new_record(attempt, node_rank, node_count)["writer_info"],
        "finished": [],
        "copied": [],
        "is_alone": False,
        "is_shared": False,
        "is_saving": False,
        "is_unconfirmed": False,
        "confirmed_until": 0.0,
        "nan_at": None,
        "change_count": 0,
        "problem": None,
        "upload": None,
    }


def _safe_level(ledger: Ledger) -> int:
    if ledger["secured"] and ledger["safe"]:
        return ledger["secured"]["level"]
    return MINOR_LEVEL if ledger["is_resumed"] else EMPTY_LEVEL


def pause_after(cpu_seconds: float, seconds_since_saving: float) -> float:
    """How long to wait for the next scan."""
    factor = _SLEEP_PER_WORK_ON_A_SAVE if seconds_since_saving < _AROUND_A_SAVE_SECONDS else _SLEEP_PER_WORK
    return min(max(cpu_seconds * factor, _SCAN_SECONDS), _LONGEST_SLEEP_SECONDS)


class CheckpointManager:
    def __init__(
        self,
        run_id: str,
        node: str,
        address: str,
        settings: Settings,
        credentials: tls.Credentials,
        run_folder: Path,
        spawn: Spawn | None = None,
    ) -> None:
        self._run_id, self._node, self._settings = run_id, node, settings
        self._attempt: _Attempt | None = None
        self._desired: tuple[Ledger, tuple[str, int] | None] = EMPTY, None  # With the peer that takes our copies.
        self._report = _idle(0, None, 0)
        self._recorded: AttemptRecord | None = None
        self._dropped_for: tuple[int, bool] | None = None
        self._has_succeeded: bool | None = None
        self._wake = threading.Event()
        self._lock = threading.Lock()
        client, server = (tls.context_for(credentials, run_folder, server=each) for each in (False, True))
        self._replicator = Replicator(client, settings["rate"], self._store, self._wake.set)
        self._server = ReplicaServer(address, server, self._store, self._offer)
        self._folder = RunFolder(run_folder)
        self._uploader = Uploader(self._folder, self._store, spawn) if spawn and settings["upload"] else None
        self._upload_status = status["upload"] if self._uploader and (status := self._folder.status()) else None
        self._is_fenced = False
        self.port = self._server.port
        self._thread = threading.Thread(target=self._run, name=f"checkpoint manager of {node}", daemon=True)
        self._thread.start()

    def begin(self, attempt: int, node_rank: int, node_count: int, ranks: tuple[int, int] | None = None) -> None:
        """`ranks` is how many this node has, and how many all have."""
        here, world = ranks or (1, node_count)
        position = Position(attempt, node_rank, node_count, world if self._settings["is_shared"] else here, world)
        self._attempt = _Attempt(position, time.time_ns(), time.monotonic())
        self._wake.set()

    def note_loss(self, is_nan: bool) -> None:
        """Whether the latest loss that this node's ranks printed is NaN or infinite."""
        if (current := self._attempt) and is_nan != (current.nan_at is not None):
            current.nan_at = time.monotonic() - current.began_at if is_nan else None
            self._wake.set()

    def note_step(self, step: int | None) -> None:
        """The latest step number that this node's ranks printed. A new one shows that they are past their save."""
        if (current := self._attempt) and step != current.step:
            current.stepped_at = None if current.step is None else time.monotonic()
            current.step = step

    def note_saved(self, at: float | None) -> None:
        """When ranks that print no step numbers last printed that they had saved."""
        if current := self._attempt:
            current.printed_saved_at = at

    def note_failure(self) -> None:
        """A rank has failed, so a file that is closed from now on may have been cut short."""
        if (current := self._attempt) and current.rank_state is RankState.RUNNING:
            current.rank_state = RankState.FAILED
            self._wake.set()

    def end(self, is_clean: bool) -> None:
        if (current := self._attempt) and not current.is_over:
            # On shared storage, other nodes' ranks may still be writing.
            current.has_succeeded = is_clean and current.rank_state is RankState.RUNNING
            is_sure = current.has_succeeded and not self._settings["is_shared"]
            clean_end = RankState.SUCCEEDED if is_sure else RankState.STOPPED
            current.rank_state = clean_end if is_clean else RankState.FAILED
            current.is_over = True
            self._wake.set()

    @property
    def is_settled(self) -> bool:
        return not self._attempt or self._attempt.is_settled

    def report(self) -> CheckpointReport:
        current = self._attempt
        if not current or current.position.attempt != self._report["attempt"]:
            return {**self._report, "nan_at": None}
        # It only ever confirms a first save, and a report that changes is sent at once.
        until = current.confirmed_until() if self._desired[0]["is_unconfirmed"] else 0.0
        upload = self._upload_report(current)  # First, so that the parts are at least as new as it says.
        return {**self._report, "nan_at": current.nan_at, "confirmed_until": until, "upload": upload}

    def _upload_report(self, current: _Attempt) -> UploadReport | None:
        if not (uploader := self._uploader) or current.has_initial_part is None:
            return None
        attempt, orders = current.position.attempt, (uploader.sent, uploader.finished)
        sent, finished = (each.serial if each and each.attempt == attempt else 0 for each in orders)
        is_killed = current.is_over and self._folder.is_stop_immediate()
        return {
            "has_initial_part": current.has_initial_part,
            "has_ended": current.is_over,
            "has_succeeded": current.has_succeeded,
            "is_final": current.is_final,
            "sent": sent,
            "finished": finished,
            "is_failing": uploader.is_failing,
            "has_given_up": is_killed or uploader.has_given_up(attempt),
        }

    def upload_status(self) -> UploadStatus | None:
        status, uploader = self._upload_status, self._uploader
        return {**status, "problem": uploader.problem if status["pending"] else None} if status and uploader else None

    def set_ledger(self, ledger: Ledger, peer: tuple[str, int] | None) -> None:
        if (desired := (ledger, (peer[0], peer[1]) if peer else None)) != self._desired:
            self._desired = desired
            self._upload_status = schedule.status_after(self._upload_status, ledger)
            self._wake.set()

    def set_fenced(self, is_fenced: bool) -> None:
        """The run may then have gone on without this node, whose uploads would replace newer files."""
        if is_fenced != self._is_fenced:
            self._is_fenced = is_fenced
            self._wake.set()

    def close(self, has_succeeded: bool) -> None:
        self._server.close()
        self._replicator.close()
        if self._uploader:
            self._uploader.close()
        self._has_succeeded = has_succeeded
        self._wake.set()
        self._thread.join(_CLOSE_SECONDS)

    def _store(self) -> Store:
        return Store(store_of(self._run_id, self._settings))

    def _offer(self) -> Offer:
        with self._lock:
            self._scan_again()
            return make_offer(self._store(), self._settings, self._node)

    def _scan_again(self) -> None:
        """The last scan may be outstanding, and on shared storage it may have come before other nodes' last writes."""
        if (current := self._attempt) and current.is_over and (self._settings["is_shared"] or not current.is_settled):
            current.is_settled = False
            self._tick()

    def _run(self) -> None:
        while self._has_succeeded is None:
            self._wake.clear()
            started = time.thread_time()
            with self._lock:
                self._tick()
            if (watcher := self._attempt and self._attempt.watcher) and (
                not self.is_settled or self._replicator.problem
            ):
                self._wake.wait(pause_after(time.thread_time() - started, time.monotonic() - watcher.wrote_state_at))
            else:
                self._wake.wait(_LONGEST_SLEEP_SECONDS)
        self._shut_down()

    def _shut_down(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            # After a NaN, the last good checkpoint may be nowhere else.
            is_unneeded = self._has_succeeded and not self._desired[0]["nan"] and self.report()["nan_at"] is None
            is_uploaded = not (self._upload_status and self._upload_status["is_last_awaited"])
            self._store().remove() if is_unneeded and is_uploaded else self._scan_again()

    def _tick(self) -> None:
        current, (ledger, peer) = self._attempt, self._desired
        if current and ledger["attempt"] > current.position.attempt:  # The run has gone on without this node.
            self._replicator.assign(None)
            current.is_settled, current = True, None
        is_last = bool(current and current.is_over)
        upload = ledger["upload"] if current and ledger["attempt"] == current.position.attempt else None
        is_final = is_last and bool(upload and upload["has_ended"])
        if current and upload and is_final and not current.is_final and self._settings["is_shared"]:
            current.is_settled = False  # Only now can no other node's ranks be writing.
            current.rank_state = RankState.SUCCEEDED if upload["has_succeeded"] else current.rank_state
        if self._uploader:
            self._uploader.assign(None if self._is_fenced else upload, *(current.position[:2] if current else ()))
        try:
            if current:
                self._update(current, ledger if ledger["attempt"] == current.position.attempt else EMPTY, peer, is_last)
            is_worker = current and current.position.attempt == ledger["attempt"]
            if ledger["attempt"] and (not self._settings["is_shared"] or (current and is_worker and current.watcher)):
                self._drop_old_attempts(ledger)
        except Exception as error:  # The run goes on without us, and `status` says so.
            reason = describe_os_error(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
            self._report = {**self._report, "problem": f"its checkpoints are not being kept safe: {reason}"}
        if current and is_last:
            current.is_settled, current.is_final = True, current.is_final or is_final

    def _update(self, current: _Attempt, ledger: Ledger, peer: tuple[str, int] | None, is_last: bool) -> None:
        is_shared, store = self._settings["is_shared"], self._store()
        if self._report["attempt"] != current.position.attempt:
            self._replicator.assign(None)
            self._report = _idle(*current.position[:3])
        if is_shared and current.position.node_rank:
            current.has_initial_part = False
            return
        if not (current.watcher and current.retention):
            current.watcher = Watcher(store, self._settings, current.position, current.since, current.began_at)
            current.retention = Retention(current.watcher, store, self._replicator, is_shared)
            current.has_initial_part = bool(current.watcher.pins)
        watcher, record = current.watcher, current.watcher.record
        node_rank, reported = current.position.node_rank, ledger["nan"]
        own: Nan | None = None if current.nan_at is None else {"node_rank": node_rank, "at": current.nan_at}
        record["nan"] = own or (reported if reported and reported["node_rank"] != node_rank else None)
        watcher.stepped_at = current.stepped_at
        watcher.confirmed_until = max(watcher.confirmed_until, current.confirmed_until(), ledger["confirmed_until"])
        try:
            if not current.is_settled:
                watcher.scan(time.monotonic(), lambda: current.rank_state, is_last)
                if is_last:
                    record["writer_info"]["has_ended_well"] = current.rank_state is not RankState.FAILED
                    watcher.close()
        finally:  # With a full disk, following the job's deletions matters most.
            self._report = current.retention.update(ledger, peer, time.monotonic(), record["nan"], may_drop=not is_last)
        record["levels"] = proven_levels(ledger) or record["levels"]
        record["safe_level"] = max(record["safe_level"], _safe_level(ledger))
        self._record(record)

    def _record(self, record: AttemptRecord) -> None:
        if record != self._recorded:
            self._store().write_record(record)
            self._recorded = copy.deepcopy(record)

    def _drop_old_attempts(self, ledger: Ledger) -> None:
        store, attempt = self._store(), ledger["attempt"]
        is_worker = self._attempt and self._attempt.position.attempt >= attempt
        if not is_worker and store.path.is_dir():  # It holds copies for a run of one node.
            record = new_record(attempt, None, 0)
            record["safe_level"], record["nan"] = _safe_level(ledger), ledger["nan"]
            self._record(record)
        due = attempt, ledger["secured_count"] >= SECURED_TO_FORGET
        if due != self._dropped_for:
            store.drop_before(*due)
            self._dropped_for = due
