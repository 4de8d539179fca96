"""The one reader of a run's record, which gives what format 1 stored in today's shape.

No file is rewritten, since the run may be live, and its own daemons keep the code that they were launched with.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, Dict

from clusterctl.node.files import read_json
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.model.status import IDLE_REPORT
from clusterctl.node.run.model.timing import ERROR_WAIT_SECONDS

Record = Dict[str, Any]

_SPEC_KEYS = {"troupe": "compute_nodes", "deputy": "backup_notifier", "recipe": "node_template"}
_INHERITANCE_KEYS = {"seat": "node_rank", "seats": "node_count"}
_STATUS_KEYS = {"gave_up": "fenced_at"}
_REPORT_KEYS = {
    "acts_done": "stages_done",
    "is_on_call": "can_restart",
    "has_inquired": "has_evidence",
    "is_retiring": "is_shutting_down",
    "is_frozen": "is_suspended",
    "pulse": "liveness",
    "holding": "checkpoints",
    "custodian_port": "checkpoint_manager_port",
}
_NEW_RUN_KEYS: Record = {
    "ranks_end_in": None, "after_done": None, "waiting": None, "ports": {}, "coordinator": "", "term": 1,
    "attempt_term": 1, "voters": [], "lost": {}, "decision": 0, "verdict": None, "has_failed": False,
    "longest_pause": 0, "furthest_step": None, "attempts_without_progress": 0, "checkpoint_holders": [],
}  # fmt: skip
_SEGMENT_KEYS = {"speaker": "stream"}
_EVENTS = {"gave_up": "fenced"}
_PHASES = {"mourning": "collecting_errors", "freezing": "suspending", "probing": "dumping_stacks", "resting": "backoff"}


def load_record(path: Path) -> Any:
    """None if the file is missing or damaged. One of a later format is given as it is, for the caller to refuse."""
    if not isinstance(record := read_json(path), dict):
        return None
    try:
        return _UPGRADES[path.name](record) if record.get("format", 1) == 1 else record
    except (KeyError, TypeError, AttributeError):
        return None


def _renamed(record: Record, keys: dict[str, str]) -> Record:
    return {keys.get(key, key): value for key, value in record.items()}


def _upgraded_spec(old: Record) -> Record:
    """An archive's has only what all nodes share."""
    spec: Record = {**_renamed(old, _SPEC_KEYS), "format": FORMAT, "former_members": [], "after_done": None}
    # Its ranks had no time to live: they could outlast the coordinator's wait, and then their own.
    spec["isolation_limit"] = 2 * spec["failure_timeout"] + spec["stop_grace"] + 2 * ERROR_WAIT_SECONDS
    spec.update(has_failover=False, wait_for_nodes=4 * spec["failure_timeout"])
    template = spec.get("node_template")
    for program in filter(None, [spec.get("plan"), *(template["programs"] if template else ())]):
        _upgrade_steps(program)
    for settings in filter(None, (spec["checkpoints"], spec.get("former_checkpoints"))):
        settings.update(exclude=[], restore="all", everywhere=[], upload=None)
        settings["inherit"] = settings["inherit"] and _renamed(settings["inherit"], _INHERITANCE_KEYS)
    return spec


def _upgrade_steps(program: Record) -> None:
    for step in (*program["before"], *program["after"]):
        step.setdefault("collect", None)
    program.setdefault("checkpoint_upload", [])


def _upgraded_attempt(attempt: Record) -> Record:
    """It states no format."""
    _upgrade_steps(attempt["plan"])
    return attempt


def _upgraded_status(old: Record) -> Record:
    status = {**_renamed(old, _STATUS_KEYS), "format": FORMAT, "last_contact": None, "respawned_in": None}
    status["upload"] = None
    status["report"] = {**IDLE_REPORT, **_renamed(old["report"], _REPORT_KEYS)}  # A queued run's had only a few keys.
    status.update(waiting=None, has_rebooted=False)
    status["queue"] = old["queue"] and {**old["queue"], "lacks_secrets": False}
    status["run"] = old["run"] and {**old["run"], **_NEW_RUN_KEYS}
    return status


def _upgraded_progress(old: Record) -> Record:
    segments = [_renamed(each, _SEGMENT_KEYS) for each in old.pop("stints")]
    return {**old, "format": FORMAT, "segments": segments}


def upgraded_event(event: Record) -> Record:
    """A restarted run's file has lines of both formats."""
    event["event"] = _EVENTS.get(event["event"], event["event"])
    if phase := event.pop("stage", None):
        event["phase"] = _PHASES.get(phase, phase)
    return event


def _upgraded_archive(old: Record) -> Record:
    spec = _upgraded_spec(old["spec"])
    node_views = old.pop("sightings")
    for view in node_views.values():
        view.update(launched=spec["launched"], successors=[], off=[], has_rebooted=False, quiet_for=0, stopped_for=0)
        view.update(will_rejoin=False, votes=None, is_restarting=False)
        view["status"] = view["status"] and _upgraded_status(view["status"])
    return {**old, "format": FORMAT, "spec": spec, "node_views": node_views}


_UPGRADES: dict[str, Callable[[Record], Record]] = {
    "spec.json": _upgraded_spec,
    "attempt.json": _upgraded_attempt,
    "status.json": _upgraded_status,
    "progress.json": _upgraded_progress,
    "archive.json": _upgraded_archive,
}
