"""What a queued run's supervisor does first: it holds the run's ticket on its node, until the run is admitted."""

from __future__ import annotations

import select
import time
from typing import Any, cast

from clusterctl.node import tls
from clusterctl.node.files import read_json, write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.coordinator import notifications
from clusterctl.node.run.coordinator.state import first_state, run_status
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Admission, Spec
from clusterctl.node.run.model.status import IDLE_REPORT, CoordinatorStatus, NodeReport
from clusterctl.node.run.model.timing import JOIN_SECONDS
from clusterctl.node.run.planning import node_plan
from clusterctl.node.run.queue import admission
from clusterctl.node.run.queue.admission import AgentReport, Decision
from clusterctl.node.run.queue.admission_controller import AdmissionController
from clusterctl.node.run.queue.secret_keeper import SecretKeeper
from clusterctl.node.run.record import boot_hook, daemon, drains
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.record.status_writer import StatusWriter
from clusterctl.node.run.rpc.coordinator_client import CoordinatorClient
from clusterctl.node.run.rpc.waker import Waker
from clusterctl.node.run.slots import leases, orphans, queue_order
from clusterctl.node.run.slots.assignment import assignment_of, with_slots
from clusterctl.node.run.workers.generated_files import write_generated_files

_HEAD_OF_QUEUE_POLL_SECONDS = 0.2
_POLL_SECONDS = 0.5
# When nodes return, the runs that are ahead get this long to notice that too.
_SETTLE_SECONDS = 6.0


class QueueAgent:
    def __init__(self, folder: RunFolder, startup: dict[str, Any]) -> None:
        self._folder = folder
        self._spec = spec = folder.launched_spec()
        self._node = spec["plan"]["node"]
        self._startup = startup
        self._obstacle: str | None = None
        self._is_first = False
        self._has_rebooted = startup.pop("is_rejoining", False)
        self._ready_at = 0.0
        self._status = StatusWriter(folder)
        self._report: AgentReport = {
            "is_ready": False, "is_unfit": self._has_rebooted, "round": 0, "has_slots": False, "is_bound": False,
            "port": None, "secrets_port": 0, "is_stopping": False, "problem": None,
        }  # fmt: skip
        credentials, port = startup["credentials"], startup["admission_controller_port"]
        self._controller = None
        if self._node == spec["coordinator"]:
            self._controller = AdmissionController(folder, spec, tls.context_for(credentials, folder.path, True), port)
        place: boot_hook.QueuePlace = {
            "ticket": startup["ticket"],
            "since": startup.get("since", int(time.time())),
            "lease": startup.get("lease") or leases.new_name(spec["id"]),
            "admission_controller_port": self._controller.port if self._controller else port,
        }
        self.lease = self._post_ticket(place)
        self._secrets = SecretKeeper(folder, spec, startup)
        if self._has_rebooted:
            daemon.spawn(folder, "recheck", {})
        else:
            boot_hook.keep_place(folder, place)
            folder.note("queued", attempt=spec["first_attempt"])
        self._waker = Waker()
        self._check_turn(is_paused=self._has_rebooted)
        self._client = CoordinatorClient(
            self._node,
            (spec["coordinator_address"], place["admission_controller_port"]),
            tls.context_for(credentials, folder.path, server=False),
            cast(NodeReport, self._report.copy()),
            self._waker.wake,
            lambda _: None,
        )
        self._save(None)
        daemon.announce(self._controller and self._controller.port)

    def _post_ticket(self, place: boot_hook.QueuePlace) -> leases.Lease | None:
        spec = self._spec
        if not (assignment := assignment_of(spec["node_template"])):
            return None
        needs = admission.needs_of(spec)
        ticket: queue_order.Ticket = {
            "number": place["ticket"],
            "claim": assignment["claim"],
            "nodes": needs.workers + needs.spares,
            "since": place["since"],
            "is_active": True,
        }
        return leases.Lease(place["lease"], spec["id"], spec["job"], [], ticket)

    def wait(self) -> int | None:
        """Gives the coordinator's port, if the run is to start and this node takes part."""
        while True:
            # In this order, the decision is at least as new as `silence` says.
            silence = time.monotonic() - self._client.confirmed_at
            decision = cast("Decision | None", self._client.orders)
            self._report["is_stopping"] = self._folder.stop_file.exists() or not self._folder.spec_file.exists()
            self._report["is_unfit"] = self._unfitness() is not None
            self._report["secrets_port"] = self._secrets.port if self._secrets.has_all else 0
            has_joined = decision or self._has_rebooted
            patience = max(self._spec["wait_for_nodes"] if has_joined else 0, 2 * JOIN_SECONDS)
            action = admission.next_action(self._node, self._report, decision, silence, patience)
            try:
                self._perform(action, decision)
            except (Refusal, OSError) as error:
                self._report["problem"] = problem_of(error)
            self._client.publish(cast(NodeReport, self._report.copy()))
            if action in ("stop", "exit", "give_up", "start") or self._node not in self._spec["members"]:
                return self._exit(action, decision)
            self._save(decision)
            select.select([self._waker], [], [], _HEAD_OF_QUEUE_POLL_SECONDS if self._is_first else _POLL_SECONDS)
            self._waker.clear()

    def _drain_reason(self) -> str | None:
        note = drains.read().get(self._node) if self._spec["node_template"] else None
        return note["reason"] if note else None

    def _unfitness(self) -> str | None:
        if reason := self._drain_reason():
            return f"it is drained: {reason}"
        if self._secrets.lacks_for_ranks:
            return "it has rebooted, and lacks the job's secrets"
        if not self._has_rebooted:
            return None
        if not (result := read_json(self._folder.recheck_file)):
            return "it has rebooted, and is being checked"
        return f"it has rebooted, and {result['problem']}" if result["problem"] else None

    def _perform(self, action: str, decision: Decision | None) -> None:
        if self.lease:
            self.lease.renew()
        if decision:
            self._secrets.fetch(decision["secret_sources"])
        if action in ("wait", "pause"):
            self._check_turn(is_paused=action == "pause")
        elif action == "take" and decision:
            self._report["round"], self._report["has_slots"], self._report["is_ready"] = decision["round"], False, False
            self._report["has_slots"] = self._report["is_ready"] = self._take()
        elif action == "bind" and decision and decision["admission"]:
            self._bind(decision["admission"], decision["chosen"])

    def _check_turn(self, is_paused: bool) -> None:
        self._report["has_slots"], self._obstacle = False, None
        # After a power cut, no run lets others pass only because its nodes are a little slower to return.
        is_active = not is_paused or (boot_hook.has_just_fired(self._folder) and not self._drain_reason())
        if is_paused:
            self._ready_at = time.monotonic() + _SETTLE_SECONDS
        if (lease := self.lease) and (ticket := lease.ticket):
            lease.give_back()
            if ticket["is_active"] != is_active:
                ticket["is_active"] = is_active
                lease.publish()
            if self._is_first:
                orphans.free_slots()
            rivals = lease.rivals()
            self._obstacle = queue_order.obstacle(ticket["claim"], rivals, lease.place)
            self._is_first = not queue_order.ahead_of(lease.place, rivals)
        self._report["is_ready"] = time.monotonic() >= self._ready_at and not self._obstacle
        self._obstacle = self._unfitness() or self._obstacle

    def _take(self) -> bool:
        if not (lease := self.lease) or not lease.ticket:
            return True
        lease.give_back()
        return lease.take(lease.ticket["claim"])

    def _bind(self, admitted: Admission, chosen: list[str]) -> None:
        """From here on, the record is that of a run which was launched on the chosen nodes."""
        spec = cast(Spec, {**self._spec, **admission.admitted_spec_keys(admitted, self._spec)})
        template = spec["node_template"] if self._node in chosen else None
        if template and self.lease:
            if not self.lease.slots and not self._take():
                raise Refusal("it was out of touch for so long that it gave its slots back")
            template = with_slots(template, self.lease.slots, self.lease.lock_file)
            self.lease.ticket = None
            self.lease.publish()
        else:
            self._end_lease()
        spec = node_plan.with_workers({**spec, "node_template": template}, spec["workers"])
        if not spec["has_failover"] or self._node not in spec["members"]:
            boot_hook.remove(self._folder)
        write_json(self._folder.spec_file, spec)
        self._spec = spec
        write_generated_files(self._folder, spec)
        slots = self.lease.slots if self.lease else []
        self._folder.note("admitted", attempt=spec["first_attempt"], workers=spec["workers"], slots=slots)
        if self._node == admitted["coordinator"]:
            startup = {key: self._startup[key] for key in ("credentials", "notify_secrets")}
            self._report["port"] = daemon.spawn(self._folder, "coordinator", startup)
        self._report["is_bound"] = True

    def _end_lease(self) -> None:
        if self.lease:
            self.lease.end()
        self.lease = None

    def _exit(self, action: str, decision: Decision | None) -> int | None:
        port = decision["port"] if decision and action == "start" else None
        verdict = None
        if action == "stop":
            verdict = self._verdict("stopped", None)
        elif decision and decision["verdict"]:
            verdict = self._verdict(decision["verdict"], decision["cause"])
        if not port:
            self._end_lease()
            boot_hook.remove(self._folder)
            self._folder.note("left_queue", attempt=self._spec["first_attempt"], state=verdict and verdict["state"])
        fenced_at = time.time() if action == "give_up" else None
        self._save(decision, "waiting" if port else "ended", run=verdict, fenced_at=fenced_at)
        self._client.leave(JOIN_SECONDS / 2 if port else 1)  # A supervisor forks next, which no thread may outlast.
        self._secrets.close()
        if self._controller:
            self._controller.finish()
        if self._controller and verdict:
            for event in ("failure", "finish") if verdict["cause"] else ("finish",):
                notifications.notify(self._folder, self._spec, self._startup["notify_secrets"], event, verdict).join()
        return port

    def _verdict(self, state: str, cause: Cause | None) -> CoordinatorStatus:
        return {**run_status(first_state(self._spec, 0)), "state": state, "cause": cause, "ended": time.time()}

    def _save(self, decision: Decision | None, phase: str = "waiting", **keys: Any) -> None:
        own = {"attempt": self._spec["first_attempt"], "phase": phase, "warning": self._report["problem"]}
        has_joined = self._has_rebooted or bool(decision and decision["phase"] != "joining")
        self._status.write(
            report={**IDLE_REPORT, **own, "peer_port": self._secrets.port},
            link_problem=self._client.problem,
            admission=self._spec["admission"],
            queue={
                "has_joined": has_joined,
                "obstacle": self._obstacle,
                "lacks_secrets": self._secrets.lacks_for_ranks,
            },
            **keys,
        )
