"""What a run's boot hook starts: it brings the run's supervisor back, or removes the hook of a run that is over."""

from __future__ import annotations

import math
import time
from pathlib import Path

from clusterctl.node.deadlines import wait_until
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record import boot_hook, daemon, login_state, succession
from clusterctl.node.run.record.folder import RunFolder

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 10.0


def main(path: Path) -> None:
    folder = RunFolder(path)
    if not (hook := boot_hook.read(folder)):
        return
    folder.hold("boot")
    deadline = time.monotonic() + boot_hook.MOUNT_SECONDS

    def is_needless() -> bool:
        return not _is_needed(folder, hook) or time.monotonic() > deadline

    # Without its home, the login would look for its runs in another folder.
    wait_until(lambda: is_needless() or login_state.is_home_mounted(hook["login"]), math.inf, _POLL_SECONDS)
    if not is_needless():
        folder.note("rebooted", lacking=login_state.restore(hook["login"]))
    while not is_needless():
        try:
            boot_hook.note_fired(folder)
            daemon.spawn(folder, "supervisor", _handover(folder, hook))
            return
        except (Refusal, OSError) as error:
            folder.note("rejoin_failed", problem=problem_of(error))
            wait_until(is_needless, _RETRY_SECONDS, _POLL_SECONDS)
    if not folder.is_alive("supervisor") and boot_hook.read(folder) == hook:  # A restart may have installed another.
        boot_hook.remove(folder)


def _is_needed(folder: RunFolder, hook: boot_hook.Hook) -> bool:
    """A hook also fires when cron, or the login's systemd, is merely started again."""
    spec, status = folder.find_spec(), folder.status()
    if not spec or boot_hook.read(folder) != hook or folder.stop_file.exists() or folder.is_alive("supervisor"):
        return False
    first = hook["first_attempt"]
    has_ended = status and status["run"] and status["run"]["ended"] and status["run"]["attempt"] >= first
    can_rejoin = hook["queue"] if _is_unplaced(spec) else spec["has_failover"]
    return bool(can_rejoin) and not has_ended and succession.latest_launch(folder) == first


def _is_unplaced(spec: Spec) -> bool:
    return bool(spec["queue"]) and not spec["admission"]


def _handover(folder: RunFolder, hook: boot_hook.Hook) -> dict[str, object]:
    place = hook["queue"] if _is_unplaced(folder.launched_spec()) else None
    return {**(place or {}), "credentials": hook["credentials"], "is_rejoining": True}
