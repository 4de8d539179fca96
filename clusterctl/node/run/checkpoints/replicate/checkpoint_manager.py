"""The supervisor's side of the checkpoints. Its methods only leave word for its threads, which do all the I/O."""

from __future__ import annotations

import contextlib
import copy
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from clusterctl.node.refusal import describe_os_error
from clusterctl.node.run.checkpoints.choice import Stock
from clusterctl.node.run.checkpoints.detect import confirmation
from clusterctl.node.run.checkpoints.detect.part_description import Seating
from clusterctl.node.run.checkpoints.detect.shapes import Trust
from clusterctl.node.run.checkpoints.detect.watcher import Watcher
from clusterctl.node.run.checkpoints.ledger import EMPTY, ROUNDS_TO_FORGET, Holding, Ledger, proven_levels
from clusterctl.node.run.checkpoints.parts import EMPTY_LEVEL, MINOR_LEVEL, Nan, Stint, new_stint
from clusterctl.node.run.checkpoints.replicate.replica_server import Counter
from clusterctl.node.run.checkpoints.replicate.replicator import Courier
from clusterctl.node.run.checkpoints.replicate.retention import Steward
from clusterctl.node.run.checkpoints.restore.offers import take_stock
from clusterctl.node.run.checkpoints.settings import Settings
from clusterctl.node.run.checkpoints.store import Vault, vault_of
from clusterctl.node.run.rpc import tls

_LOOK_SECONDS = 0.1
# However large the folder, looking at it takes about a fiftieth of one core.
_REST_PER_WORK = 50
_LONGEST_REST_SECONDS = 10
_CLOSE_SECONDS = 20


@dataclass
class _Shift:
    seating: Seating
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
    steward: Steward | None = None

    def confirmed_until(self) -> float:
        """By this node's evidence."""
        pointed_at, saved_again_at = (self.watcher.pointed_at, self.watcher.saved_again_at) if self.watcher else (0, 0)
        done, went_on = (self.said_saved_at, pointed_at), (self.stepped_at, saved_again_at)
        return confirmation.confirmed_until(done, went_on, self.began_at)


def _idle(attempt: int, seat: int | None, seats: int) -> Holding:
    return {
        "attempt": attempt,
        "conduct": new_stint(attempt, seat, seats)["conduct"],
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


class Custodian:
    def __init__(
        self, run_id: str, node: str, address: str, settings: Settings, credentials: tls.Credentials, run_folder: Path
    ) -> None:
        self._run_id, self._node, self._settings = run_id, node, settings
        self._shift: _Shift | None = None
        self._orders: tuple[Ledger, tuple[str, int] | None] = EMPTY, None
        self._holding = _idle(0, None, 0)
        self._recorded: Stint | None = None
        self._swept: tuple[int, bool] | None = None
        self._has_succeeded: bool | None = None
        self._wake = threading.Event()
        self._at_work = threading.Lock()
        client, server = (tls.context_for(credentials, run_folder, server=each) for each in (False, True))
        self._courier = Courier(client, settings["rate"], self._vault, self._wake.set)
        self._counter = Counter(address, server, self._vault, self._stock)
        self.port = self._counter.port
        self._thread = threading.Thread(target=self._run, name=f"custodian of {node}", daemon=True)
        self._thread.start()

    def begin(self, attempt: int, seat: int, seats: int, ranks: tuple[int, int] | None = None) -> None:
        """`ranks` is how many this node has, and how many all have."""
        here, world = ranks or (1, seats)
        seating = Seating(attempt, seat, seats, world if self._settings["is_shared"] else here, world)
        self._shift = _Shift(seating, time.time_ns(), time.monotonic())
        self._wake.set()

    def note_loss(self, is_nan: bool) -> None:
        """Whether the latest loss that this node's ranks printed is NaN or infinite."""
        if (shift := self._shift) and is_nan != (shift.nan_at is not None):
            shift.nan_at = time.monotonic() - shift.began_at if is_nan else None
            self._wake.set()

    def note_step(self, step: int | None) -> None:
        """The latest step number that this node's ranks printed. A new one shows that they are past their save."""
        if (shift := self._shift) and step != shift.step:
            shift.stepped_at = None if shift.step is None else time.monotonic()
            shift.step = step

    def note_saved(self, at: float | None) -> None:
        """When ranks that print no step numbers last said that they had saved."""
        if shift := self._shift:
            shift.said_saved_at = at

    def distrust(self) -> None:
        if (shift := self._shift) and shift.trust is Trust.RUNNING:
            shift.trust = Trust.BROKEN
            self._wake.set()

    def end(self, is_clean: bool) -> None:
        if (shift := self._shift) and not shift.is_over:
            # On shared storage, other nodes' ranks may still be writing.
            is_sure = shift.trust is Trust.RUNNING and not self._settings["is_shared"]
            shift.trust = Trust.BROKEN if not is_clean else Trust.ENDED_WELL if is_sure else Trust.ENDED_ON_REQUEST
            shift.is_over = True
            self._wake.set()

    @property
    def is_settled(self) -> bool:
        return not self._shift or self._shift.is_settled

    def report(self) -> Holding:
        shift = self._shift
        if not shift or shift.seating.attempt != self._holding["attempt"]:
            return {**self._holding, "nan_at": None}
        # It only ever confirms a first save, and a report that changes is sent at once.
        confirmed_until = shift.confirmed_until() if self._orders[0]["is_unconfirmed"] else 0.0
        return {**self._holding, "nan_at": shift.nan_at, "confirmed_until": confirmed_until}

    def obey(self, ledger: Ledger, peer: tuple[str, int] | None) -> None:
        if (orders := (ledger, (peer[0], peer[1]) if peer else None)) != self._orders:
            self._orders = orders
            self._wake.set()

    def close(self, has_succeeded: bool) -> None:
        self._counter.close()
        self._courier.close()
        self._has_succeeded = has_succeeded
        self._wake.set()
        self._thread.join(_CLOSE_SECONDS)

    def _vault(self) -> Vault:
        return Vault(vault_of(self._run_id, self._settings))

    def _stock(self) -> Stock:
        with self._at_work:
            self._look_again()
            return take_stock(self._vault(), self._settings, self._node)

    def _look_again(self) -> None:
        """The last look may be outstanding, and on shared storage it may have come before other nodes' last writes."""
        if (shift := self._shift) and shift.is_over and (self._settings["is_shared"] or not shift.is_settled):
            shift.is_settled = False
            self._turn()

    def _run(self) -> None:
        while self._has_succeeded is None:
            self._wake.clear()
            started = time.thread_time()
            with self._at_work:
                self._turn()
            rest = min(max((time.thread_time() - started) * _REST_PER_WORK, _LOOK_SECONDS), _LONGEST_REST_SECONDS)
            is_busy = self._shift and self._shift.watcher and (not self.is_settled or self._courier.problem)
            self._wake.wait(rest if is_busy else _LONGEST_REST_SECONDS)
        self._leave()

    def _leave(self) -> None:
        with self._at_work, contextlib.suppress(OSError):
            # After a NaN, the last good checkpoint may be nowhere else.
            is_spare = self._has_succeeded and not self._orders[0]["nan"] and self.report()["nan_at"] is None
            self._vault().remove() if is_spare else self._look_again()

    def _turn(self) -> None:
        shift, (ledger, peer) = self._shift, self._orders
        if shift and ledger["attempt"] > shift.seating.attempt:  # The run has gone on without this seat.
            self._courier.assign(None)
            shift.is_settled, shift = True, None
        is_last = bool(shift and shift.is_over)
        try:
            if shift:
                self._tend(shift, ledger if ledger["attempt"] == shift.seating.attempt else EMPTY, peer, is_last)
            is_seated = shift and shift.seating.attempt == ledger["attempt"]
            if ledger["attempt"] and (not self._settings["is_shared"] or (is_seated and shift and shift.watcher)):
                self._sweep(ledger)
        except Exception as error:  # The run goes on without us, and `status` says so.
            reason = describe_os_error(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
            self._holding = {**self._holding, "problem": f"its checkpoints are not being kept safe: {reason}"}
        if shift and is_last:
            shift.is_settled = True

    def _tend(self, shift: _Shift, ledger: Ledger, peer: tuple[str, int] | None, is_last: bool) -> None:
        is_shared, vault = self._settings["is_shared"], self._vault()
        if self._holding["attempt"] != shift.seating.attempt:
            self._courier.assign(None)
            self._holding = _idle(*shift.seating[:3])
        if is_shared and shift.seating.seat:
            return
        if not (shift.watcher and shift.steward):
            shift.watcher = Watcher(vault, self._settings, shift.seating, shift.since, shift.began_at)
            shift.steward = Steward(shift.watcher, vault, self._courier, is_shared)
        watcher, stint = shift.watcher, shift.watcher.stint
        seat, heard = shift.seating.seat, ledger["nan"]
        own: Nan | None = None if shift.nan_at is None else {"seat": seat, "at": shift.nan_at}
        stint["nan"] = own or (heard if heard and heard["seat"] != seat else None)
        watcher.stepped_at = shift.stepped_at
        watcher.confirmed_until = max(watcher.confirmed_until, shift.confirmed_until(), ledger["confirmed_until"])
        try:
            if not shift.is_settled:
                watcher.look(time.monotonic(), lambda: shift.trust, is_last)
                if is_last:
                    stint["conduct"]["has_ended_well"] = shift.trust is not Trust.BROKEN
                    watcher.close()
        finally:  # With a full disk, following the job's deletions matters most.
            self._holding = shift.steward.tend(ledger, peer, time.monotonic(), stint["nan"], may_drop=not is_last)
        stint["levels"] = proven_levels(ledger) or stint["levels"]
        stint["safe_level"] = max(stint["safe_level"], _safe_level(ledger))
        self._record(stint)

    def _record(self, stint: Stint) -> None:
        if stint != self._recorded:
            self._vault().record(stint)
            self._recorded = copy.deepcopy(stint)

    def _sweep(self, ledger: Ledger) -> None:
        vault, attempt = self._vault(), ledger["attempt"]
        is_seated = self._shift and self._shift.seating.attempt >= attempt
        if not is_seated and vault.path.is_dir():  # It holds copies for a run of one node.
            stint = new_stint(attempt, None, 0)
            stint["safe_level"], stint["nan"] = _safe_level(ledger), ledger["nan"]
            self._record(stint)
        due = attempt, ledger["rounds"] >= ROUNDS_TO_FORGET
        if due != self._swept:
            vault.drop_before(*due)
            self._swept = due
