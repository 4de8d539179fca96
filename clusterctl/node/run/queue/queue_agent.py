"""What a queued run's supervisor does first: it holds the run's ticket on its node, until the run is admitted."""

from __future__ import annotations

import contextlib
import select
import time
from typing import Any, cast

from clusterctl.node.files import write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.control import lifecycle
from clusterctl.node.run.coordinator import notifications
from clusterctl.node.run.coordinator.main import first_state, news_of
from clusterctl.node.run.coordinator.state import run_status
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import FORMAT, Admission, Spec
from clusterctl.node.run.model.status import CoordinatorStatus, NodeReport
from clusterctl.node.run.model.timing import JOIN_SECONDS
from clusterctl.node.run.planning import node_plan
from clusterctl.node.run.queue import admission
from clusterctl.node.run.queue.admission import Call, Word
from clusterctl.node.run.queue.admission_controller import AdmissionController
from clusterctl.node.run.record import daemon, drains
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc import tls
from clusterctl.node.run.rpc.coordinator_client import CoordinatorClient
from clusterctl.node.run.rpc.waker import Waker
from clusterctl.node.run.slots import leases, orphans, queue_order
from clusterctl.node.run.slots.assignment import allotment_of, with_slots
from clusterctl.node.run.workers.generated_files import furnish

_FIRST_IN_LINE_SECONDS = 0.2
_POLL_SECONDS = 0.5


class QueueAgent:
    def __init__(self, folder: RunFolder, handover: dict[str, Any]) -> None:
        self._folder = folder
        self._spec = spec = folder.launched_spec()
        self._node = spec["plan"]["node"]
        self._handover = handover
        self._since = time.time()
        self._obstacle: str | None = None
        self._is_first = False
        self._saved: dict[str, Any] | None = None
        self._word: Word = {
            "is_ready": False, "is_drained": False, "round": 0, "has_slots": False, "is_seated": False, "port": None,
            "is_stopping": False, "problem": None,
        }  # fmt: skip
        self.lease = self._post_ticket(handover["ticket"])
        folder.note("queued", attempt=spec["first_attempt"])
        credentials, port = handover["credentials"], handover["admission_controller_port"]
        self._admission_controller = (
            None if port else AdmissionController(spec, tls.context_for(credentials, folder.path, server=True))
        )
        self._waker = Waker()
        self._wait(is_active=True)
        self._coordinator_client = CoordinatorClient(
            self._node,
            (spec["coordinator_address"], self._admission_controller.port if self._admission_controller else port),
            tls.context_for(credentials, folder.path, server=False),
            cast(NodeReport, self._word.copy()),
            self._waker.wake,
            lambda _: None,
        )
        self._save(None)
        daemon.announce(self._admission_controller and self._admission_controller.port)

    def _post_ticket(self, number: int) -> leases.Lease | None:
        spec = self._spec
        if not (allotment := allotment_of(spec["node_template"])):
            return None
        needs = admission.needs_of(spec)
        ticket: queue_order.Ticket = {
            "number": number,
            "claim": allotment["claim"],
            "nodes": needs.workers + needs.spares,
            "since": int(self._since),
            "is_active": True,
        }
        return leases.Lease(leases.new_name(spec["id"]), spec["id"], spec["job"], [], ticket)

    def wait(self) -> int | None:
        """Gives the coordinator's port, if the run is to start and this node takes part."""
        while True:
            # In this order, the call is at least as new as the time says.
            silence = time.monotonic() - self._coordinator_client.confirmed_at
            call = cast("Call | None", self._coordinator_client.orders)
            self._word["is_stopping"] = self._folder.stop_file.exists() or not self._folder.spec_file.exists()
            self._word["is_drained"] = self._drained_for() is not None
            move = admission.next_move(self._node, self._word, call, silence)
            try:
                self._make(move, call)
            except (Refusal, OSError) as error:
                self._word["problem"] = problem_of(error)
            self._coordinator_client.publish(cast(NodeReport, self._word.copy()))
            if move in ("stop", "leave", "give_up", "go") or self._node not in self._spec["members"]:
                return self._leave(move, call)
            self._save(call)
            select.select([self._waker], [], [], _FIRST_IN_LINE_SECONDS if self._is_first else _POLL_SECONDS)
            self._waker.clear()

    def _drained_for(self) -> str | None:
        note = drains.read().get(self._node) if self._spec["node_template"] else None
        return note["reason"] if note else None

    def _make(self, move: str, call: Call | None) -> None:
        if self.lease:
            self.lease.renew()
        if move in ("wait", "stand_aside"):
            self._wait(is_active=move == "wait")
        elif move == "take" and call:
            self._word["round"], self._word["has_slots"], self._word["is_ready"] = call["round"], False, False
            self._word["has_slots"] = self._word["is_ready"] = self._take()
        elif move == "sit" and call and call["admission"]:
            self._sit(call["admission"], call["chosen"])

    def _wait(self, is_active: bool) -> None:
        self._word["has_slots"], self._obstacle = False, None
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
        self._word["is_ready"] = is_active and not self._obstacle
        if reason := self._drained_for():
            self._obstacle = f"it is drained: {reason}"

    def _take(self) -> bool:
        lease = self.lease
        if not (lease and lease.ticket):
            return True
        lease.give_back()
        return lease.take(lease.ticket["claim"])

    def _sit(self, admitted: Admission, chosen: list[str]) -> None:
        """From here on, the record is that of a run which was launched on the chosen nodes."""
        spec = cast(Spec, {**self._spec, **admission.settled_by(admitted, self._spec)})
        node_template, old = spec["node_template"] if self._node in chosen else None, spec["plan"]
        if node_template and self.lease:
            if not self.lease.slots and not self._take():
                raise Refusal("it was out of touch for so long that it gave its slots back")
            node_template = with_slots(node_template, self.lease.slots, self.lease.lock_file)
            self.lease.ticket = None
            self.lease.publish()
        else:
            self._end_lease()
        is_worker = self._node in admitted["workers"]
        spec["node_template"] = node_template
        spec["plan"] = (
            node_plan.seated_plan(node_template, spec["workers"], spec["compute_nodes"])
            if node_template and is_worker
            else node_plan.idle_plan(self._node, old["address"], old["workdir"])
        )
        write_json(self._folder.spec_file, spec)
        self._spec = spec
        furnish(self._folder, spec)
        slots = self.lease.slots if self.lease else []
        self._folder.note("admitted", attempt=spec["first_attempt"], workers=spec["workers"], slots=slots)
        if self._node == admitted["coordinator"]:
            credentials, notify_secrets = self._handover["credentials"], self._handover["notify_secrets"]
            self._word["port"] = lifecycle.start_coordinator(spec["id"], credentials, notify_secrets)
        self._word["is_seated"] = True

    def _end_lease(self) -> None:
        if self.lease:
            self.lease.end()
        self.lease = None

    def _leave(self, move: str, call: Call | None) -> int | None:
        port = call["port"] if call and move == "go" else None
        verdict = None
        if move == "stop":
            verdict = self._verdict("stopped", None)
        elif call and call["verdict"]:
            verdict = self._verdict(call["verdict"], call["cause"])
        if not port:
            self._end_lease()
            self._folder.note("left_queue", attempt=self._spec["first_attempt"], state=verdict and verdict["state"])
        self._save(call, is_ended=not port, verdict=verdict, has_given_up=move == "give_up")
        self._coordinator_client.leave(
            JOIN_SECONDS / 2 if port else 1
        )  # A supervisor forks next, which no thread may outlast.
        if self._admission_controller:
            self._admission_controller.finish()
        if self._admission_controller and verdict:
            self._give_notice(verdict)
        return port

    def _verdict(self, state: str, cause: Cause | None) -> CoordinatorStatus:
        return {**run_status(first_state(self._spec, 0)), "state": state, "cause": cause, "ended": time.time()}

    def _give_notice(self, verdict: CoordinatorStatus) -> None:
        notify, secrets = self._spec["notify"], self._handover["notify_secrets"]
        for event in ("failure", "finish") if verdict["cause"] else ("finish",):
            notifications.send(notify, secrets, event, news_of(self._spec, verdict), self._folder.note).join()

    def _save(
        self,
        call: Call | None,
        is_ended: bool = False,
        verdict: CoordinatorStatus | None = None,
        has_given_up: bool = False,
    ) -> None:
        """In the shape of a supervisor's status, as far as its readers need."""
        status = {
            "format": FORMAT,
            "report": {
                "attempt": self._spec["first_attempt"],
                "phase": "ended" if is_ended else "waiting",
                "all_succeeded": False,
                "failures": [],
                "stop_grace": None,
                "survivors": [],
                "warning": self._word["problem"],
            },
            "run": verdict,
            "link_problem": self._coordinator_client.problem,
            "fenced_at": time.time() if has_given_up else None,
            "dropped_lines": 0,
            "slots": [],
            "admission": self._spec.get("admission"),
            "queue": {"has_joined": bool(call and call["phase"] != "joining"), "obstacle": self._obstacle},
        }
        if status != self._saved:
            with contextlib.suppress(OSError):  # With a full disk, try again next time.
                write_json(self._folder.status_file, status)
                self._saved = status
