"""What a run leaves when its supervisor is killed together with its watchdog: ranks with no owner, and their slots."""

from __future__ import annotations

import contextlib
import signal

from clusterctl.node import processes
from clusterctl.node.deadlines import wait_until
from clusterctl.node.run.model.spec import marks_of
from clusterctl.node.run.record.folder import RunFolder, run_paths
from clusterctl.node.run.slots import leases
from clusterctl.node.run.slots.queue_order import Entry

_DYING_SECONDS = 5.0


def _is_abandoned(folder: RunFolder) -> bool:
    if folder.is_alive("supervisor"):  # Asked first: one that ends well meanwhile has by then said so.
        return False
    report = status["report"] if (status := folder.status()) else None
    return bool(report and report["phase"] == "working") and not folder.swept_file.exists()


def sweep() -> None:
    for folder in filter(_is_abandoned, map(RunFolder, run_paths())):
        if spec := folder.find_spec():
            processes.send_signal(processes.marked(marks_of(spec)), signal.SIGKILL)
            with contextlib.suppress(OSError):
                folder.swept_file.touch()


def _is_orphaned(entry: Entry) -> bool:
    """Another user's orphans cannot be recognised, nor killed."""
    return entry["is_mine"] and bool(entry["slots"]) and _is_abandoned(RunFolder.of(entry["run"]))


def lasting_entries() -> list[Entry]:
    """The leases that a sweep would leave."""
    return [entry for entry in leases.entries() if not _is_orphaned(entry)]


def free_slots() -> None:
    if orphans := [entry for entry in leases.entries() if _is_orphaned(entry)]:
        sweep()
        wait_until(lambda: not any(entry in orphans for entry in leases.entries()), _DYING_SECONDS)
