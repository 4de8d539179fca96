"""The supervisor's side of the checkpoints. Its methods only leave word for its threads, which do all the I/O."""

from __future__ import annotations

import contextlib
import copy
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from clusterctl.node.refusal import describe_os_error
from clusterctl.node.run.checkpoints.choice import Offer
from clusterctl.node.run.checkpoints.detect import confirmation
from clusterctl.node.run.checkpoints.detect.part_description import Position
from clusterctl.node.run.checkpoints.detect.shapes import Trust
from clusterctl.node.run.checkpoints.detect.watcher import Watcher
from clusterctl.node.run.checkpoints.ledger import EMPTY, ROUNDS_TO_FORGET, CheckpointReport, Ledger, proven_levels
from clusterctl.node.run.checkpoints.parts import EMPTY_LEVEL, MINOR_LEVEL, AttemptRecord, Nan, new_attempt_record
from clusterctl.node.run.checkpoints.replicate.replica_server import ReplicaServer
from clusterctl.node.run.checkpoints.replicate.replicator import Replicator
from clusterctl.node.run.checkpoints.replicate.retention import Retention
from clusterctl.node.run.checkpoints.restore.offers import take_offer
from clusterctl.node.run.checkpoints.settings import Settings
from clusterctl.node.run.checkpoints.store import Store, store_of
from clusterctl.node.run.rpc import tls

_LOOK_SECONDS = 0.1
# However large the folder, looking at it takes about a fiftieth of one core.
_REST_PER_WORK = 50
_LONGEST_REST_SECONDS = 10
_CLOSE_SECONDS = 20


@dataclass
class _NodeAttempt:
    position: Position
    since: int
    began_at: float
    nan_at: float | None = None  # Seconds after `began_at`.
    step: int | None = None
    stepped_at: float | None = None
    said_saved_at: float | None = None
    trust: Trust = Trust.RUNNING
    is_over: bool = False
    is_settled: bool = False
    watcher: Watcher | None = None
    retention: Retention | None = None

    def confirmed_until(self) -> float:
        """By this node's evidence."""
        pointed_at, saved_again_at = (self.watcher.pointed_at, self.watcher.saved_again_at) if self.watcher else (0, 0)
        done, went_on = (self.said_saved_at, pointed_at), (self.stepped_at, saved_again_at)
        return confirmation.confirmed_until(done, went_on, self.began_at)


def _idle(attempt: int, node_rank: int | None, node_count: int) -> CheckpointReport:
    return {
        "attempt": attempt,
        "writer_info": new_attempt_record(attempt, node_rank, node_count)["writer_info"],
        "finished": [],
        "copied": [],
        "is_alone": False,
        "is_saving": False,
        "is_unconfirmed": False,
        "confirmed_until": 0.0,
        "nan_at": None,
        "stirred": 0,
        "problem": None,
    }


def _safe_level(ledger: Ledger) -> int:
    if ledger["secured"] and ledger["safe"]:
        return ledger["secured"]["level"]
    return MINOR_LEVEL if ledger["is_resumed"] else EMPTY_LEVEL


class CheckpointManager:
    def __init__(
        self, run_id: str, node: str, address: str, settings: Settings, credentials: tls.Credentials, run_folder: Path
    ) -> None:
        self._run_id, self._node, self._settings = run_id, node, settings
        self._node_attempt: _NodeAttempt | None = None
        self._orders: tuple[Ledger, tuple[str, int] | None] = EMPTY, None
        self._holding = _idle(0, None, 0)
        self._recorded: AttemptRecord | None = None
        self._swept: tuple[int, bool] | None = None
        self._has_succeeded: bool | None = None
        self._wake = threading.Event()
        self._at_work = threading.Lock()
        client, server = (tls.context_for(credentials, run_folder, server=each) for each in (False, True))
        self._replicator = Replicator(client, settings["rate"], self._store, self._wake.set)
        self._server = ReplicaServer(address, server, self._store, self._offer)
        self.port = self._server.port
        self._thread = threading.Thread(target=self._run, name=f"checkpoint manager of {node}", daemon=True)
        self._thread.start()

    def begin(self, attempt: int, node_rank: int, node_count: int, ranks: tuple[int, int] | None = None) -> None:
        """`ranks` is how many this node has, and how many all have."""
        here, world = ranks or (1, node_count)
        position = Position(attempt, node_rank, node_count, world if self._settings["is_shared"] else here, world)
        self._node_attempt = _NodeAttempt(position, time.time_ns(), time.monotonic())
        self._wake.set()

    def note_loss(self, is_nan: bool) -> None:
        """Whether the latest loss that this node's ranks printed is NaN or infinite."""
        if (node_attempt := self._node_attempt) and is_nan != (node_attempt.nan_at is not None):
            node_attempt.nan_at = time.monotonic() - node_attempt.began_at if is_nan else None
            self._wake.set()

    def note_step(self, step: int | None) -> None:
        """The latest step number that this node's ranks printed. A new one shows that they are past their save."""
        if (node_attempt := self._node_attempt) and step != node_attempt.step:
            node_attempt.stepped_at = None if node_attempt.step is None else time.monotonic()
            node_attempt.step = step

    def note_saved(self, at: float | None) -> None:
        """When ranks that print no step numbers last said that they had saved."""
        if node_attempt := self._node_attempt:
            node_attempt.said_saved_at = at

    def distrust(self) -> None:
        if (node_attempt := self._node_attempt) and node_attempt.trust is Trust.RUNNING:
            node_attempt.trust = Trust.BROKEN
            self._wake.set()

    def end(self, is_clean: bool) -> None:
        if (node_attempt := self._node_attempt) and not node_attempt.is_over:
            # On shared storage, other nodes' ranks may still be writing.
            is_sure = node_attempt.trust is Trust.RUNNING and not self._settings["is_shared"]
            node_attempt.trust = (
                Trust.BROKEN if not is_clean else Trust.ENDED_WELL if is_sure else Trust.ENDED_ON_REQUEST
            )
            node_attempt.is_over = True
            self._wake.set()

    @property
    def is_settled(self) -> bool:
        return not self._node_attempt or self._node_attempt.is_settled

    def report(self) -> CheckpointReport:
        node_attempt = self._node_attempt
        if not node_attempt or node_attempt.position.attempt != self._holding["attempt"]:
            return {**self._holding, "nan_at": None}
        # It only ever confirms a first save, and a report that changes is sent at once.
        confirmed_until = node_attempt.confirmed_until() if self._orders[0]["is_unconfirmed"] else 0.0
        return {**self._holding, "nan_at": node_attempt.nan_at, "confirmed_until": confirmed_until}

    def obey(self, ledger: Ledger, peer: tuple[str, int] | None) -> None:
        if (orders := (ledger, (peer[0], peer[1]) if peer else None)) != self._orders:
            self._orders = orders
            self._wake.set()

    def close(self, has_succeeded: bool) -> None:
        self._server.close()
        self._replicator.close()
        self._has_succeeded = has_succeeded
        self._wake.set()
        self._thread.join(_CLOSE_SECONDS)

    def _store(self) -> Store:
        return Store(store_of(self._run_id, self._settings))

    def _offer(self) -> Offer:
        with self._at_work:
            self._look_again()
            return take_offer(self._store(), self._settings, self._node)

    def _look_again(self) -> None:
        """The last look may be outstanding, and on shared storage it may have come before other nodes' last writes."""
        if (
            (node_attempt := self._node_attempt)
            and node_attempt.is_over
            and (self._settings["is_shared"] or not node_attempt.is_settled)
        ):
            node_attempt.is_settled = False
            self._turn()

    def _run(self) -> None:
        while self._has_succeeded is None:
            self._wake.clear()
            started = time.thread_time()
            with self._at_work:
                self._turn()
            rest = min(max((time.thread_time() - started) * _REST_PER_WORK, _LOOK_SECONDS), _LONGEST_REST_SECONDS)
            is_busy = (
                self._node_attempt and self._node_attempt.watcher and (not self.is_settled or self._replicator.problem)
            )
            self._wake.wait(rest if is_busy else _LONGEST_REST_SECONDS)
        self._leave()

    def _leave(self) -> None:
        with self._at_work, contextlib.suppress(OSError):
            # After a NaN, the last good checkpoint may be nowhere else.
            is_spare = self._has_succeeded and not self._orders[0]["nan"] and self.report()["nan_at"] is None
            self._store().remove() if is_spare else self._look_again()

    def _turn(self) -> None:
        node_attempt, (ledger, peer) = self._node_attempt, self._orders
        if node_attempt and ledger["attempt"] > node_attempt.position.attempt:  # The run has gone on without this node.
            self._replicator.assign(None)
            node_attempt.is_settled, node_attempt = True, None
        is_last = bool(node_attempt and node_attempt.is_over)
        try:
            if node_attempt:
                self._tend(
                    node_attempt, ledger if ledger["attempt"] == node_attempt.position.attempt else EMPTY, peer, is_last
                )
            is_seated = node_attempt and node_attempt.position.attempt == ledger["attempt"]
            if ledger["attempt"] and (
                not self._settings["is_shared"] or (is_seated and node_attempt and node_attempt.watcher)
            ):
                self._sweep(ledger)
        except Exception as error:  # The run goes on without us, and `status` says so.
            reason = describe_os_error(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
            self._holding = {**self._holding, "problem": f"its checkpoints are not being kept safe: {reason}"}
        if node_attempt and is_last:
            node_attempt.is_settled = True

    def _tend(self, node_attempt: _NodeAttempt, ledger: Ledger, peer: tuple[str, int] | None, is_last: bool) -> None:
        is_shared, store = self._settings["is_shared"], self._store()
        if self._holding["attempt"] != node_attempt.position.attempt:
            self._replicator.assign(None)
            self._holding = _idle(*node_attempt.position[:3])
        if is_shared and node_attempt.position.node_rank:
            return
        if not (node_attempt.watcher and node_attempt.retention):
            node_attempt.watcher = Watcher(
                store, self._settings, node_attempt.position, node_attempt.since, node_attempt.began_at
            )
            node_attempt.retention = Retention(node_attempt.watcher, store, self._replicator, is_shared)
        watcher, attempt_record = node_attempt.watcher, node_attempt.watcher.attempt_record
        node_rank, heard = node_attempt.position.node_rank, ledger["nan"]
        own: Nan | None = None if node_attempt.nan_at is None else {"node_rank": node_rank, "at": node_attempt.nan_at}
        attempt_record["nan"] = own or (heard if heard and heard["node_rank"] != node_rank else None)
        watcher.stepped_at = node_attempt.stepped_at
        watcher.confirmed_until = max(
            watcher.confirmed_until, node_attempt.confirmed_until(), ledger["confirmed_until"]
        )
        try:
            if not node_attempt.is_settled:
                watcher.look(time.monotonic(), lambda: node_attempt.trust, is_last)
                if is_last:
                    attempt_record["writer_info"]["has_ended_well"] = node_attempt.trust is not Trust.BROKEN
                    watcher.close()
        finally:  # With a full disk, following the job's deletions matters most.
            self._holding = node_attempt.retention.tend(
                ledger, peer, time.monotonic(), attempt_record["nan"], may_drop=not is_last
            )
        attempt_record["levels"] = proven_levels(ledger) or attempt_record["levels"]
        attempt_record["safe_level"] = max(attempt_record["safe_level"], _safe_level(ledger))
        self._record(attempt_record)

    def _record(self, attempt_record: AttemptRecord) -> None:
        if attempt_record != self._recorded:
            self._store().record(attempt_record)
            self._recorded = copy.deepcopy(attempt_record)

    def _sweep(self, ledger: Ledger) -> None:
        store, attempt = self._store(), ledger["attempt"]
        is_seated = self._node_attempt and self._node_attempt.position.attempt >= attempt
        if not is_seated and store.path.is_dir():  # It holds copies for a run of one node.
            attempt_record = new_attempt_record(attempt, None, 0)
            attempt_record["safe_level"], attempt_record["nan"] = _safe_level(ledger), ledger["nan"]
            self._record(attempt_record)
        due = attempt, ledger["rounds"] >= ROUNDS_TO_FORGET
        if due != self._swept:
            store.drop_before(*due)
            self._swept = due
