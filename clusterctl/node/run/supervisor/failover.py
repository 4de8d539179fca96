"""What a supervisor does only in a run with failover: elections, waiting for them, and proving its node fit again."""

from __future__ import annotations

import contextlib
import signal
import ssl
import time
from typing import Any

from clusterctl.node import processes
from clusterctl.node.deadlines import in_thread, wait_until
from clusterctl.node.files import read_json
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.coordinator.state import common_desired_state, first_state
from clusterctl.node.run.election import secrets
from clusterctl.node.run.election.elector import Elector
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import (
    Ballot,
    CoordinatorStatus,
    DesiredState,
    ElectionResult,
    NodeReport,
    Waiting,
)
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.coordinator_client import CoordinatorClient
from clusterctl.node.run.rpc.peer_server import PeerServer
from clusterctl.node.run.supervisor import rules
from clusterctl.node.run.supervisor.spawner import Spawner

# A node that returns after the run's end finds the others up, with no supervisors. So does one whose peers are booting.
# That is far likelier if it has stayed up itself, and it may then have the only copy of the secrets.
_KEEP_SLOTS_AFTER_BOOT_SECONDS = 30.0
_ABANDONED_SECONDS = 600.0
_FETCH_SECONDS = 2.0
_KILL_SECONDS = 5.0
_NO_SECRETS = "it lost the job's secrets in a reboot, and no node has them; set them, and type: clusterctl restart {}"
_NO_WEBHOOK = "it lost the webhook's URL in a reboot, so notices are not posted; 'stop' and 'restart' supply it again"


class Failover:
    def __init__(
        self,
        folder: RunFolder,
        spec: Spec,
        startup: dict[str, Any],
        ballot: Ballot,
        client: CoordinatorClient,
        server: PeerServer,
        context: ssl.SSLContext,
        spawner: Spawner,
    ) -> None:
        self._folder, self._spec, self._startup, self._client, self._spawner = folder, spec, startup, client, spawner
        self._node = spec["plan"]["node"]
        has_rebooted = bool(startup.get("is_rejoining"))
        self.elector = Elector(folder, spec, ballot, client, server, context, self._start_coordinator, has_rebooted)
        self._has_given_notice = False
        self._is_fetching = has_rebooted
        self._is_checking = False
        self._mark: str | None = None  # Of the loss that the latest check is for.
        self._problem: str | None = None
        secrets.serve(server, startup)
        if has_rebooted:
            in_thread(self._fetch_secrets, context)
            self._check()

    def orders(self) -> DesiredState | None:
        """The coordinator's, or else what follows from the status on the disk or from a peer's verdict."""
        if desired := self._client.orders:
            self.elector.note(desired["run"])
        run = self.elector.ballot["run"]
        if not run or (desired and (desired["action"] == "exit" or not run["ended"])):
            return desired
        idle = common_desired_state(first_state(self._spec, 0))
        return {**idle, "action": "exit" if run["ended"] else "terminate", "grace": 0, "run": run}

    def _start_coordinator(self, election: ElectionResult) -> int:
        if self._folder.is_alive("coordinator"):  # It is frozen, or has not yet noticed that it was deposed.
            processes.send_signal(self._folder.living_daemons(["coordinator"]), signal.SIGKILL)
            wait_until(lambda: not self._folder.is_alive("coordinator"), _KILL_SECONDS)
        handover = {key: self._startup[key] for key in ("credentials", "notify_secrets")}
        return int(self._spawner.spawn("coordinator", {**handover, "election": election}))

    def _fetch_secrets(self, context: ssl.SSLContext) -> None:
        spec, startup = self._spec, self._startup
        while secrets.lacks_for_ranks(spec, startup) or secrets.lacks_for_notices(spec, startup):
            secrets.fetch(spec, startup, self.elector.peers().values(), context)
            self._is_fetching = False
            time.sleep(_FETCH_SECONDS * max(1, len(spec["members"]) / 16))
        self._is_fetching = False

    def _check(self) -> None:
        if self._spec["node_template"] and not self._is_checking and not self._problem:
            with contextlib.suppress(OSError, Refusal):  # Then the attempt itself is the check.
                self._spawner.spawn("recheck", {})
                self._is_checking = True

    def poll(self, desired: DesiredState | None, is_fenced: bool, is_idle: bool) -> None:
        if is_idle and desired and (mark := desired["run"]["lost"].get(self._node)) not in (None, self._mark):
            self._mark = mark
            self._check()
        if (self._is_checking or self._problem) and (result := read_json(self._folder.recheck_file)):
            self._is_checking, self._problem = False, result["problem"]
        waiting, run = self.waiting(desired) if is_fenced else None, self.elector.ballot["run"]
        if waiting and run and self.is_notifier and not self._has_given_notice and not run["waiting"]:
            self._has_given_notice = True
            self._notify({**run, "state": self.state_for_notice("waiting"), "waiting": waiting})
        self._has_given_notice &= is_fenced

    def state_for_notice(self, here: str) -> str:
        """A run must not be reported lost by nodes that it has merely gone on without."""
        no_quorum = self.elector.no_quorum
        return "unknown" if no_quorum and no_quorum.may_go_on_elsewhere else here

    def _notify(self, run: CoordinatorStatus) -> None:
        if self._spec["notify"]:
            with contextlib.suppress(OSError, Refusal):
                self._spawner.spawn(
                    "notice", {"secrets": self._startup["notify_secrets"], "event": "waiting", "run": run}
                )

    def waiting(self, desired: DesiredState | None) -> Waiting | None:
        if not (no_quorum := self.elector.no_quorum) or not no_quorum.missing:
            return None
        until = self._client.last_contact + self._spec["failure_timeout"] + rules.patience(desired, self._spec)
        return {"nodes": dict.fromkeys(no_quorum.missing, "it does not answer"), "until": until}

    @property
    def is_notifier(self) -> bool:
        no_quorum = self.elector.no_quorum
        return bool(no_quorum and no_quorum.is_first and not (no_quorum.abandoned_since and self.elector.has_rebooted))

    def _is_abandoned_for(self, seconds: float) -> bool:
        no_quorum = self.elector.no_quorum
        return bool(no_quorum and no_quorum.abandoned_since and time.monotonic() - no_quorum.abandoned_since > seconds)

    @property
    def is_abandoned(self) -> bool:
        return self.elector.has_rebooted and self._is_abandoned_for(_ABANDONED_SECONDS)

    @property
    def wants_slots(self) -> bool:
        seconds = _KEEP_SLOTS_AFTER_BOOT_SECONDS if self.elector.has_rebooted else _ABANDONED_SECONDS
        return not self._is_abandoned_for(seconds)

    def completed(self, report: NodeReport, slot_problem: str | None) -> NodeReport:
        ballot = self.elector.ballot
        lacks_secrets = secrets.lacks_for_ranks(self._spec, self._startup)
        no_secrets = _NO_SECRETS.format(self._spec["id"]) if lacks_secrets and not self._is_fetching else None
        lacks_webhook = secrets.lacks_for_notices(self._spec, self._startup) and not self._is_fetching
        return {
            **report,
            "warning": report["warning"] or (_NO_WEBHOOK if lacks_webhook else None),
            "term": ballot["term"],
            "synced": [run["term"], run["decision"]] if (run := ballot["run"]) else [],
            "unfit": no_secrets or self._problem or slot_problem,
            "is_checking": self._is_checking or (lacks_secrets and self._is_fetching),
            "checked_for": self._mark,
        }
