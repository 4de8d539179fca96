"""A thread in one of a queued run's queue agents. It carries reports to the state machine, and replies back."""

from __future__ import annotations

import asyncio
import ssl
import time
from dataclasses import replace

from clusterctl.node import network
from clusterctl.node.deadlines import in_thread
from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.timing import JOIN_SECONDS, SILENT_SECONDS
from clusterctl.node.run.queue import admission
from clusterctl.node.run.record import boot_hook
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.heartbeat_server import TICK_SECONDS, Link, listen


class AdmissionController:
    def __init__(self, folder: RunFolder, spec: Spec, context: ssl.SSLContext, former_port: int | None) -> None:
        """After a reboot it has its former port, which the other nodes are dialling."""
        needs, address = admission.needs_of(spec), spec["coordinator_address"]
        self._folder, self._node = folder, spec["coordinator"]
        self._state = admission.State(needs, time.monotonic(), spec["wait_for_nodes"], bool(former_port))
        self._links: dict[str, Link] = {}
        self._exited: set[str] = set()
        self._is_closing = False
        self._listener = network.claim_port(address, former_port, is_lasting=True)
        self._listener.listen(1024)
        self.port: int = self._listener.getsockname()[1]
        if former_port not in (None, self.port):
            raise Refusal(f"another program has taken port {former_port}")
        self._thread = in_thread(asyncio.run, self._serve(context))

    def finish(self) -> None:
        """Returns once the other queue agents have had the final decision."""
        self._is_closing = True
        self._thread.join()

    async def _serve(self, context: ssl.SSLContext) -> None:
        server = await listen(self._listener, context, self._on_heartbeat)
        while not self._is_closing or self._is_still_needed():
            await asyncio.sleep(TICK_SECONDS if self._state.phase == "waiting" else TICK_SECONDS / 10)
            self._update(admission.step(self._state, time.monotonic()))
        server.close()

    def _is_still_needed(self) -> bool:
        state, now = self._state, time.monotonic()
        if state.phase == "binding":  # This node may be one that was not chosen.
            return True
        bound = {*state.chosen, *state.needs.required}
        if state.phase == "admitted" and bound - self._exited and now - state.since < JOIN_SECONDS:
            return True  # The run cannot do without them, however slow they are.
        is_decided = state.phase in ("admitted", "over") and now - state.since < SILENT_SECONDS
        return is_decided and bool(admission.seen_within(state, SILENT_SECONDS, now) - self._exited)

    def _on_heartbeat(self, node: str, report: admission.AgentReport, link: Link, is_leaving: bool) -> None:
        self._links[node] = link
        self._update(admission.with_report(self._state, node, report, time.monotonic()))
        link.send(admission.decision_of(self._state))
        if is_leaving:
            self._exited.add(node)

    def _update(self, state: admission.State) -> None:
        if state.admission and not self._state.admission:
            try:
                boot_hook.leave_queue(self._folder)
            except OSError as error:
                cause = causes.cause("supervisor", self._node, describe_os_error(error))
                state = replace(state, phase="over", admission=None, verdict="failed", cause=cause)
        before, self._state = self._state, state
        if (decision := admission.decision_of(state)) != admission.decision_of(before):
            for link in self._links.values():
                link.send(decision)
