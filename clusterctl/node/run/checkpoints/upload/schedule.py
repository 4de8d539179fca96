"""Which checkpoint all nodes upload, and how a node keeps track of that for `status`. No I/O.

One is uploaded at a time, in two rounds: every node's files, and then the pointers that name them.
"""

from __future__ import annotations

from typing import Callable

from clusterctl.node.run.model.checkpoints import (
    INITIAL_LEVEL,
    Checkpoint,
    CheckpointReport,
    Ledger,
    UploadLedger,
    UploadStatus,
)


def advance(
    before: UploadLedger | None,
    reports: list[CheckpointReport],
    whole: Checkpoint | None,
    secured: Checkpoint | None,
    is_good: Callable[[Checkpoint], bool],
) -> UploadLedger | None:
    nodes = [each["upload"] for each in reports if each["upload"]]
    if len(nodes) < len(reports):
        return before
    current, done = (before["current"], before["done"]) if before else (None, None)
    has_ended = all(each["has_ended"] for each in nodes)

    def have_all(checkpoint: Checkpoint, key: str) -> bool:
        return all(serial in (0, each.get(key)) for serial, each in zip(checkpoint["serials"], nodes))

    if current and have_all(current, "finished"):
        current, done = None, current
    # A restart may redo a save that was only whole, and mix two versions of it at the destination.
    due = whole if has_ended else secured
    if not (due and due["name"]):
        due = current or (None if done else _restored(reports))
    if due and done and due["serials"] == done["serials"]:
        due = None
    if not current or not is_good(current) or any(each["is_failing"] for each in nodes):
        current = due if due and is_good(due) else None
    serials = current["serials"] if current else []
    parts = [part for serial, each in zip(serials, reports) for part in each["finished"] if part["serial"] == serial]
    pending = due or current
    after: UploadLedger = {
        "current": current,
        "written": sorted({kind for part in parts for kind in part["versions"]}),
        "are_pointers_due": bool(current and have_all(current, "sent")),
        "done": done,
        "pending": pending["name"] if pending else None,
        "has_ended": has_ended,
        "has_succeeded": all(each["has_succeeded"] for each in nodes),
        "is_finished": not pending and all(each["is_final"] for each in nodes),
        "revision": before["revision"] if before else 0,
    }
    after["revision"] += after != before
    return after


def _restored(reports: list[CheckpointReport]) -> Checkpoint | None:
    """The checkpoint that this attempt began with. The attempt that saved it may not have finished its upload."""
    holders = [each for each in reports if each["upload"] and each["upload"]["has_initial_part"]]
    parts = [part for each in holders for part in each["finished"] if not part["save"] and part["is_resumed"]]
    if not parts or len(parts) < len(holders):
        return None
    lead, serials = max(parts, key=lambda part: part["size"]), {part["node_rank"]: part["serial"] for part in parts}
    return {
        "serials": [serials.get(node_rank, 0) for node_rank in range(len(reports))],
        "lead": lead["node_rank"],
        "level": INITIAL_LEVEL,
        "name": lead["name"],
    }


def is_awaited(ledger: Ledger, reports: list[CheckpointReport | None], attempt: int) -> bool:
    """Whether workers whose ranks have ended can still be expected to upload their last checkpoint."""
    nodes = [each["upload"] if each and each["attempt"] == attempt else None for each in reports]
    is_finished = ledger["upload"] and ledger["upload"]["is_finished"]
    return not is_finished and all(each and not each["has_given_up"] for each in nodes)


def status_after(before: UploadStatus | None, ledger: Ledger) -> UploadStatus | None:
    """Each attempt has a ledger of its own, so what an earlier one uploaded is carried over."""
    if not (upload := ledger["upload"]):
        return before
    at = [ledger["attempt"], upload["revision"]]
    uploaded, uploaded_at = (before["uploaded"], before["uploaded_at"]) if before else (None, [])
    return {
        "at": at,
        "uploaded": upload["done"]["name"] if upload["done"] else uploaded,
        "uploaded_at": at if upload["done"] else uploaded_at,
        "pending": upload["pending"],
        "is_last_awaited": upload["has_ended"] and not upload["is_finished"],
        "problem": None,
    }
