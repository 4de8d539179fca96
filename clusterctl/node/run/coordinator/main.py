"""The coordinator's process: it carries supervisors' reports to the state machine, and the desired state back."""

from __future__ import annotations

import asyncio
import socket
import ssl
import threading
import time
from pathlib import Path

from clusterctl.node import host, network, tls
from clusterctl.node.run.coordinator import decisions, notifications, takeover
from clusterctl.node.run.coordinator.heartbeats import Heartbeat
from clusterctl.node.run.coordinator.state import (
    common_desired_state,
    daemons,
    desired_state_for,
    first_state,
    first_time_to_live,
    time_to_live,
)
from clusterctl.node.run.model.status import DesiredState, ElectionResult, NodeReport
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.heartbeat_server import TICK_SECONDS, Link, listen


def main(path: Path) -> None:
    folder = RunFolder(path)
    startup, _ = daemon.detach(folder, "coordinator")
    host.raise_descriptor_limit()
    context = tls.context_for(startup["credentials"], path, server=True)
    listener = network.claim_port(folder.launched_spec()["plan"]["address"])
    listener.listen(1024)
    daemon.announce(listener.getsockname()[1])
    asyncio.run(Coordinator(folder, startup["notify_secrets"], startup.get("election")).serve(listener, context))


class Coordinator:
    def __init__(
        self, folder: RunFolder, notify_secrets: dict[str, str], election: ElectionResult | None = None
    ) -> None:
        self._folder = folder
        self._spec = folder.launched_spec()
        self._notify_secrets = notify_secrets
        self._state = first_state(self._spec, time.monotonic())
        if election:
            node = self._spec["plan"]["node"]
            self._state = takeover.inherited_state(self._spec, node, election, time.monotonic(), time.time())
        self._wall_clock_offset = time.time() - time.monotonic()
        self._serial = 0
        self._decided = common_desired_state(self._state)
        self._desired = self._stamped(self._decided)
        self._links: dict[str, Link] = {}
        self._exited: set[str] = set()
        self._notices: list[threading.Thread] = []

    async def serve(self, listener: socket.socket, context: ssl.SSLContext) -> None:
        server = await listen(listener, context, self._on_heartbeat)
        while not self._is_finished() or any(each.is_alive() for each in self._notices):
            await asyncio.sleep(TICK_SECONDS / 5 if self._state.phase in ("taking_over", "backoff") else TICK_SECONDS)
            self._handle(decisions.Tick())
        if self._state.phase == "deposed":
            self._folder.note("deposed", term=self._state.term)
        server.close()

    def _is_finished(self) -> bool:
        state = self._state
        if state.phase != "over":
            return state.phase == "deposed"
        # A node that was cut off may come back. It then learns the verdict here, long before its own time-out.
        has_timed_out = time.monotonic() - state.since > state.settings.failure_timeout
        return set(state.reports) <= self._exited or has_timed_out or self._is_no_longer_needed()

    def _is_no_longer_needed(self) -> bool:
        return not self._folder.spec_file.exists() or (
            self._folder.stop_file.exists() and set(self._links) <= self._exited | set(self._state.silent)
        )

    def _on_heartbeat(self, node: str, report: NodeReport, link: Link, is_leaving: bool) -> None:
        if report["term"] != self._state.term or self._state.phase == "deposed":
            return
        if link.echo is None:  # A node has joined only once it has shown that it receives our replies.
            link.send(None, first_time_to_live(self._state))
            return
        self._links[node] = link
        if not self._handle(Heartbeat(node, report, link.echo)):
            self._send(node)
        if is_leaving:
            self._exited.add(node)

    def _handle(self, event: decisions.Event) -> bool:
        """Returns whether the desired state has changed, in which case every node has been sent it."""
        before = self._state
        self._state, actions = decisions.step(before, event, time.monotonic())
        if self._state.phase == "deposed":
            return True  # So nothing is sent.
        decided = common_desired_state(self._state)
        if isinstance(event, Heartbeat) and self._state.phase == before.phase:
            # That can wait for the tick. After a blip, each node's return would otherwise be sent to all the others.
            decided["run"]["silent"] = self._decided["run"]["silent"]
        has_changed = decided != self._decided or daemons(self._state) != daemons(before)
        if has_changed:
            self._serial += decided["run"] != self._decided["run"]
            self._decided, self._desired = decided, self._stamped(decided)
        for action in actions:
            if isinstance(action, decisions.Record):
                self._folder.note("decision", phase=action.phase, run=self._desired["run"])
            else:
                self._notify(action.event)
        for node in self._links if has_changed else ():
            self._send(node)
        if self._state.phase != before.phase:
            self._handle(decisions.Tick())  # The new phase may be over already, and then no report will say so.
        return has_changed

    def _stamped(self, desired: DesiredState) -> DesiredState:
        run = desired["run"].copy()
        run["started"], run["ended"] = (at and at + self._wall_clock_offset for at in (run["started"], run["ended"]))
        if waiting := run["waiting"]:
            run["waiting"] = {**waiting, "until": waiting["until"] + self._wall_clock_offset}
        return {**desired, "run": {**run, "serial": self._serial}}

    def _notify(self, event: str) -> None:
        if self._spec["notify"]:
            notice = notifications.notify(self._folder, self._spec, self._notify_secrets, event, self._desired["run"])
            self._notices = [*(each for each in self._notices if each.is_alive()), notice]

    def _send(self, node: str) -> None:
        ttl = time_to_live(node, self._state, time.monotonic())
        self._links[node].send(desired_state_for(node, self._state, self._desired), ttl)
