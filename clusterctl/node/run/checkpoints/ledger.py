"""The coordinator's account of an attempt's checkpoints: which are whole, and which one is being copied. No I/O."""

from __future__ import annotations

from clusterctl.node.run.checkpoints import matching
from clusterctl.node.run.checkpoints.upload import schedule
from clusterctl.node.run.model.checkpoints import Checkpoint, CheckpointReport, Ledger, Nan, Part

EMPTY: Ledger = {
    "attempt": 0,
    "levels": [],
    "whole": None,
    "target": None,
    "secured": None,
    "secured_count": 0,
    "is_resumed": False,
    "is_unconfirmed": False,
    "confirmed_until": 0.0,
    "nan": None,
    "newest": None,
    "safe": None,
    "last_save": None,
    "upload": None,
}
# An attempt's first checkpoint has the least to be compared with, so earlier attempts' are kept until its second.
SECURED_TO_FORGET = 2


def _checkpoint(found: list[Part], levels: list[int]) -> Checkpoint:
    lead, serials = found[0], {each["node_rank"]: each["serial"] for each in found}
    return {
        "serials": [serials.get(node_rank, 0) for node_rank in range(len(levels))],
        "lead": lead["node_rank"],
        "level": lead["level"],
        "name": lead["name"] if lead["is_progress"] and lead["level"] == max(levels) else None,
    }


def advance(ledger: Ledger, reports: list[CheckpointReport]) -> Ledger:
    """`reports` are by node rank. Nothing moves until all are of one attempt."""
    attempt, node_count = reports[0]["attempt"] if reports else 0, len(reports)
    writers = [each["writer_info"] for each in reports]
    positions = [(each["attempt"], info["node_rank"], info["node_count"]) for each, info in zip(reports, writers)]
    if not attempt or positions != [(attempt, node_rank, node_count) for node_rank in range(node_count)]:
        return ledger
    if ledger["attempt"] != attempt:
        ledger = EMPTY
    levels = matching.levels_among(writers, node_count)
    nans = [(each["nan_at"], node_rank) for node_rank, each in enumerate(reports) if each["nan_at"] is not None]
    nan: Nan | None = {"node_rank": min(nans)[1], "at": min(nans)[0]} if nans else None
    finished = {node_rank: each["finished"] for node_rank, each in enumerate(reports)}

    def is_good(checkpoint: Checkpoint) -> bool:
        serials = checkpoint["serials"]
        found = [part for rank, own in finished.items() for part in own if part["serial"] == serials[rank]]
        found.sort(key=lambda part: part["node_rank"] != checkpoint["lead"])
        return len(found) == sum(map(bool, serials)) and not matching.is_after(nan, found)

    def is_copied(checkpoint: Checkpoint) -> bool:
        return all(serial in each["copied"] for serial, each in zip(checkpoint["serials"], reports) if serial)

    newest = whole = last_save = None
    for found, missing in matching.matches(finished, levels):
        # With several workers, what was restored is in two places already, or is being copied apart from this.
        if not missing and (found[0]["save"] or not found[0]["is_resumed"] or node_count == 1):
            if not newest:
                newest, main = _checkpoint(found, levels), next(iter(found[0]["versions"].values()), None)
                last_save = f"{newest['name']} {main['count']}" if newest["name"] and main else None
            if not matching.is_after(nan, found):
                whole = _checkpoint(found, levels)
                break
    before = ledger["secured"]
    secured, target = (each if each and whole and is_good(each) else None for each in (before, ledger["target"]))
    if target and is_copied(target):
        secured, target = target, None
    if not target and whole and whole != secured:
        secured, target = (whole, None) if is_copied(whole) else (secured, whole)
    is_new = secured and secured["name"] and not (before and before["serials"] == secured["serials"])
    is_alone = any(each["is_alone"] for each in reports)
    return {
        "attempt": attempt,
        "levels": levels,
        "whole": whole,
        "target": target,
        "secured": secured,
        "secured_count": min(ledger["secured_count"] + bool(is_new), SECURED_TO_FORGET),
        "is_resumed": ledger["is_resumed"] or any(part["is_resumed"] for own in finished.values() for part in own),
        "is_unconfirmed": any(each["is_unconfirmed"] for each in reports),
        "confirmed_until": max(each["confirmed_until"] for each in reports),
        "nan": nan,
        "newest": newest["name"] if newest else None,
        "safe": secured["name"] if secured and is_copied(secured) and not is_alone else None,
        "last_save": None if any(each["is_saving"] for each in reports) else last_save,
        "upload": schedule.advance(ledger["upload"], reports, whole, secured, is_good),
    }


def proven_levels(ledger: Ledger) -> list[int] | None:
    """Until a whole checkpoint has met them, the levels may only say that a node is awaited, and are not recorded."""
    return ledger["levels"] if ledger["whole"] and ledger["whole"]["level"] == max(ledger["levels"]) else None


def named_by(ledger: Ledger, node_rank: int) -> list[int]:
    """The serials of the node's parts that are being copied, are safe, are whole and are being uploaded."""
    checkpoints = ledger["target"], ledger["secured"], ledger["whole"], ledger["upload"] and ledger["upload"]["current"]
    named = (each["serials"][node_rank] for each in checkpoints if each)
    return list(dict.fromkeys(filter(None, named)))
