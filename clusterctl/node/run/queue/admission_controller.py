"""A thread in one of a queued run's queue agents. It carries reports to the state machine, and replies back."""

from __future__ import annotations

import asyncio
import ssl
import threading
import time

from clusterctl.node import network
from clusterctl.node.run.coordinator.main import TICK_SECONDS, Link, listen
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.timing import JOIN_SECONDS, SILENT_SECONDS
from clusterctl.node.run.queue import admission


class AdmissionController:
    def __init__(self, spec: Spec, context: ssl.SSLContext) -> None:
        self._line = admission.Line(admission.needs_of(spec), time.monotonic())
        self._links: dict[str, Link] = {}
        self._departed: set[str] = set()
        self._is_dismissed = False
        self._listener = network.claim_port(spec["coordinator_address"])
        self._listener.listen(1024)
        self.port: int = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(context)), daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Returns once the other queue agents have had their last call."""
        self._is_dismissed = True
        self._thread.join()

    async def _serve(self, context: ssl.SSLContext) -> None:
        server = await listen(self._listener, context, self._hear)
        while not self._is_dismissed or self._has_more_to_tell():
            await asyncio.sleep(TICK_SECONDS if self._line.phase == "waiting" else TICK_SECONDS / 10)
            self._become(admission.step(self._line, time.monotonic()))
        server.close()

    def _has_more_to_tell(self) -> bool:
        line, now = self._line, time.monotonic()
        if line.phase == "seating":  # This node may be one that was not chosen.
            return True
        seated = {*line.chosen, *line.needs.fixtures}
        if line.phase == "admitted" and seated - self._departed and now - line.since < JOIN_SECONDS:
            return True  # The run cannot do without them, however slow they are.
        is_decided = line.phase in ("admitted", "over") and now - line.since < SILENT_SECONDS
        return is_decided and bool(admission.heard_within(line, SILENT_SECONDS, now) - self._departed)

    def _hear(self, node: str, word: admission.Word, link: Link, is_leaving: bool) -> None:
        self._links[node] = link
        self._become(admission.hear(self._line, node, word, time.monotonic()))
        link.send(admission.call_of(self._line))
        if is_leaving:
            self._departed.add(node)

    def _become(self, line: admission.Line) -> None:
        before, self._line = self._line, line
        if (call := admission.call_of(line)) != admission.call_of(before):
            for link in self._links.values():
                link.send(call)
