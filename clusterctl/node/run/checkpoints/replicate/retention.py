"""One node in one attempt: which of its parts are reported, which are copied, and which are let go."""

from __future__ import annotations

import copy

from clusterctl.node.run.checkpoints import matching
from clusterctl.node.run.checkpoints.detect.watcher import Watcher
from clusterctl.node.run.checkpoints.ledger import named_by, proven_levels
from clusterctl.node.run.checkpoints.parts import id_of
from clusterctl.node.run.checkpoints.replicate.replicator import CopyRequest, Replicator
from clusterctl.node.run.checkpoints.store import Store
from clusterctl.node.run.model.checkpoints import MAJOR_LEVEL, CheckpointReport, Ledger, Nan, Part

_REPORTED = 6
# The ledger lags, and may yet ask for one of these although the job has replaced it.
_HELD_FOR_THE_LEDGER = 2
_LAG_SECONDS = 2.0
_UNMATCHED_TO_WARN, _UNMATCHED_SECONDS = 2, 10.0


class Retention:
    def __init__(self, watcher: Watcher, store: Store, replicator: Replicator, is_shared: bool) -> None:
        self._watcher, self._store, self._replicator, self._is_shared = watcher, store, replicator, is_shared
        self._attempt, self._writer_info = watcher.record["attempt"], watcher.record["writer_info"]
        self._node_rank = self._writer_info["node_rank"] or 0
        self._named_at: dict[int, float] = {}  # When the ledger last named each part.
        self._unmatched: dict[int, tuple[float, str]] = {}  # The first few saves after the one that is whole.
        self._kept: list[str] = []
        self._checked: tuple[int, list[int]] | None = None

    def update(
        self, ledger: Ledger, peer: tuple[str, int] | None, now: float, nan: Nan | None, may_drop: bool
    ) -> CheckpointReport:
        pins, named = self._watcher.pins, named_by(ledger, self._node_rank)
        self._named_at.update(dict.fromkeys(named, now))
        if self._checked != (due := (self._watcher.change_count, named)):
            for serial in [each for each in named if each in pins and self._is_overwritten(pins[each].part, peer)]:
                del pins[serial]
            self._checked = due
        ordered = sorted((pin.part for pin in pins.values()), key=matching.age_of)
        held = self._held(ordered, ledger, nan)
        self._named_at = {serial: at for serial, at in self._named_at.items() if now - at < _LAG_SECONDS}
        held |= self._named_at.keys()
        for serial, pin in list(pins.items()) if may_drop else ():
            is_fresh = now - pin.pinned_at < _LAG_SECONDS
            if not (serial in held or is_fresh or self._watcher.is_still_there(pin)):
                del pins[serial]
        kept = sorted(id_of(pin.part) for pin in pins.values())
        if may_drop and kept != self._kept:
            self._store.drop_others(self._attempt, self._node_rank, kept)
            self._kept = kept
        needs_copies = not self._is_shared and (peer is not None or self._writer_info["node_count"] > 1)
        asked = [each["serials"][self._node_rank] for each in (ledger["target"], ledger["secured"]) if each]
        wanted: list[Part] = [{**pins[each].part, "levels": proven_levels(ledger)} for each in asked if each in pins]
        restored = self._watcher.restored_parts if ledger["attempt"] == self._attempt else []
        wanted, kept = restored + wanted, kept + list(map(id_of, restored))
        self._replicator.assign(
            CopyRequest(peer, self._attempt, self._node_rank, wanted, kept) if peer and needs_copies else None
        )
        newest = {part["serial"] for part in ordered[-_REPORTED:]}
        sure = (part for part in ordered if part["serial"] in pins and not part["is_unconfirmed"])
        shown = [part for part in sure if part["serial"] in newest | held]
        return {
            "attempt": self._attempt,
            "writer_info": copy.copy(self._writer_info),
            "finished": shown,
            "copied": [
                part["serial"] for part in shown if not needs_copies or self._replicator.has_delivered(part, peer)
            ],
            "is_alone": not needs_copies and not self._is_shared,
            "is_shared": self._is_shared,
            "is_saving": self._watcher.is_saving,
            "is_unconfirmed": self._watcher.has_unconfirmed,
            "confirmed_until": 0.0,
            "nan_at": None,
            "change_count": self._watcher.change_count,
            "problem": self._replicator.problem or self._watcher.problem(now) or self._mismatch(ledger, ordered, now),
            "upload": None,
        }

    def _is_overwritten(self, part: Part, peer: tuple[str, int] | None) -> bool:
        """A file that could only be linked, or not even that, may have been."""
        return not self._replicator.has_delivered(part, peer) and not self._store.manifest(id_of(part))

    def _held(self, ordered: list[Part], ledger: Ledger, nan: Nan | None) -> set[int]:
        """Those after the safe one that the ledger may ask for next."""
        secured = ledger["secured"]["serials"][self._node_rank] if ledger["secured"] else 0
        serials = [part["serial"] for part in ordered]
        later = ordered[serials.index(secured) + 1 :] if secured in serials else ordered
        good = [part for part in later if not matching.is_after(nan, [part])]
        groups = (later, good, [part for part in good if part["is_major"]])
        return {part["serial"] for group in groups for part in group[-_HELD_FOR_THE_LEDGER:]}

    def _mismatch(self, ledger: Ledger, ordered: list[Part], now: float) -> str | None:
        if ledger["attempt"] != self._attempt or ledger["nan"] or self._writer_info["level"] < max(ledger["levels"]):
            return None
        serial = ledger["whole"]["serials"][self._node_rank] if ledger["whole"] else 0
        whole = next((part["save"] for part in ordered if part["serial"] == serial), 0)
        self._unmatched = {save: each for save, each in self._unmatched.items() if save > whole}
        for part in ordered:
            is_full = len(self._unmatched) >= _UNMATCHED_TO_WARN
            if part["save"] > whole and (part["is_major"] or part["level"] < MAJOR_LEVEL) and not is_full:
                self._unmatched.setdefault(part["save"], (now, part["name"]))
        overdue = [name for at, name in self._unmatched.values() if now - at > _UNMATCHED_SECONDS]
        if len(overdue) < _UNMATCHED_TO_WARN:
            return None
        return (
            f"{overdue[0]} and later saves are not safe: another node that writes there has no files that are known to "
            "be of the same save. Give each checkpoint a number, and name other files in checkpoints.exclude"
        )
