"""A supervisor's connection to the coordinator. It has its own thread, so that no disk or log can delay a heartbeat."""

from __future__ import annotations

import math
import select
import ssl
import time
from typing import Callable

from clusterctl.node import messages, tls
from clusterctl.node.deadlines import in_thread
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.status import DesiredState, NodeReport
from clusterctl.node.run.rpc.waker import Waker

HEARTBEAT_SECONDS = 1.0
# TCP's own retries back off to minutes. After a blip, a new connection is much quicker.
REDIAL_SECONDS = 5.0
# A supervisor that has been stuck this long, as on a dead disk, sends no more heartbeats.
STUCK_SECONDS = 60.0
_IO_TIMEOUT = 5.0


class _Target:
    def __init__(self, address: tuple[str, int] | None) -> None:
        self.address = address
        self.echo: float | None = None  # The coordinator's clock in its newest reply, which shows that we receive.
        self.lease = -math.inf  # The ranks' deadline so far.


class CoordinatorClient:
    def __init__(
        self,
        node: str,
        coordinator: tuple[str, int] | None,
        context: ssl.SSLContext,
        report: NodeReport,
        on_news: Callable[[], None],
        on_confirmed: Callable[[float], None],
    ) -> None:
        self.orders: DesiredState | None = None
        self.problem: str | None = None
        # When the newest acknowledged report was sent. The coordinator received it later, so our time-out ends first.
        self.confirmed_at = time.monotonic()
        self.expires_at = math.inf  # The ranks' deadline, which `on_confirmed` is given.
        self.heard_at = self.confirmed_at  # When the newest reply arrived.
        self.last_contact = time.time()
        self.has_had_orders = False
        self._node = node
        self._target = _Target(coordinator)
        self._context = context
        self.report = report
        self._published_at = time.monotonic()
        self._on_news = on_news
        self._on_confirmed = on_confirmed
        self._number = 0
        self._leaving = False
        self._waker = Waker()
        self._thread = in_thread(self._keep_connected, self._target)

    def publish(self, report: NodeReport) -> None:
        self._published_at = time.monotonic()
        is_urgent = {**report, "liveness": None} != {**self.report, "liveness": None}
        self.report = report
        if is_urgent:
            self._waker.wake()

    def redirect(self, coordinator: tuple[str, int] | None) -> None:
        """From now on, no reply that is later than `heard_at` is echoed to the coordinator before."""
        self._target = _Target(coordinator)
        self._waker.wake()
        self._thread = in_thread(self._keep_connected, self._target)  # The last may be dialling a dead node.
        self._on_news()

    def leave(self, seconds: float = 1) -> None:
        self._leaving = True
        self._waker.wake()
        self._thread.join(seconds)

    def _keep_connected(self, target: _Target) -> None:
        while target.address and target is self._target and not self._leaving:
            try:
                with tls.connect(target.address, self._context, _IO_TIMEOUT) as link:
                    self._exchange_heartbeats(link, target)
            except (OSError, Refusal) as error:
                address, port = target.address
                if target is self._target:
                    self.problem = f"cannot reach the coordinator at {address} port {port}: {error}"
                time.sleep(HEARTBEAT_SECONDS / 2)

    def _exchange_heartbeats(self, link: ssl.SSLSocket, target: _Target) -> None:
        sent_at: dict[int, float] = {}
        sent_idle = 0  # The newest heartbeat whose reply may give a time to live that is not meant for ranks.
        decoder = messages.Decoder(messages.MAX_HEARTBEAT_BYTES)
        due = 0.0
        while True:
            while time.monotonic() - self._published_at > STUCK_SECONDS:
                time.sleep(HEARTBEAT_SECONDS)
            now = time.monotonic()
            if now >= due:
                self._number += 1
                leaving, report = self._leaving, self.report
                message = {
                    "node": self._node,
                    "number": self._number,
                    "echo": target.echo,
                    "report": report,
                    "leaving": leaving,
                }
                if target is not self._target:
                    return
                sent_at[self._number] = now
                if message["echo"] is None or report.get("phase") == "ended":  # A queue agent's has none.
                    sent_idle = self._number
                link.settimeout(_IO_TIMEOUT)
                link.sendall(messages.encode(message))
                if leaving:
                    link.recv(1)  # Closing with a reply unread would reset the connection, and lose the message.
                    return
                due = now + HEARTBEAT_SECONDS
            if now - min(sent_at.values(), default=now) > REDIAL_SECONDS:
                raise OSError("no answer")
            ready, _, _ = select.select(
                [link.fileno(), self._waker.fileno()], [], [], 0 if link.pending() else due - now
            )
            if target is not self._target:
                return
            if self._waker.fileno() in ready:
                self._waker.clear()
                due = 0.0
            for reply in decoder.feed(_read_available(link)):
                # First, so that old orders never seem fresh.
                self.orders = reply["orders"] or self.orders
                self.heard_at = time.monotonic()
                self.has_had_orders |= bool(reply["orders"])
                self.confirmed_at = sent_at.get(reply["acknowledged"], self.confirmed_at)
                # The reply to a heartbeat that a blip has delayed must not take back time that was given before.
                self.expires_at = max(self.confirmed_at + reply["ttl"], target.lease)
                target.lease = self.expires_at if reply["acknowledged"] > sent_idle else -math.inf
                self._on_confirmed(self.expires_at)
                if target.echo is None:
                    due = 0.0  # The coordinator waits for the first echo.
                target.echo, self.last_contact = reply["clock"], time.time()
                sent_at = {number: at for number, at in sent_at.items() if number > reply["acknowledged"]}
                self.problem = None
                if reply["orders"]:
                    self._on_news()


def _read_available(link: ssl.SSLSocket) -> bytes:
    link.setblocking(False)
    try:
        data = link.recv(65536)
    except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b""
    if not data:
        raise OSError("it closed the connection")
    return data
