"""The end that receives heartbeats and answers them, in a coordinator and in an admission controller."""

from __future__ import annotations

import asyncio
import math
import socket
import ssl
import time
from dataclasses import dataclass
from typing import Any, Callable

from clusterctl.node import messages, tls
from clusterctl.node.refusal import Refusal

TICK_SECONDS = 0.25  # How often the rules are applied between heartbeats.


@dataclass
class Link:
    writer: asyncio.StreamWriter
    number: int = 0  # Of the node's latest report.
    echo: float | None = None  # The clock in the newest reply that the node has had.
    sent: object = None

    def send(self, desired: object, ttl: float = 0) -> None:
        """A connection is sent the desired state only if it lacks it, so a reconnect needs no replay."""
        reply = {"acknowledged": self.number, "orders": None if desired == self.sent else desired}
        reply.update(ttl=ttl, clock=time.monotonic())
        self.sent = desired
        if not self.writer.is_closing():
            self.writer.write(messages.encode(reply))


async def listen(
    listener: socket.socket, context: ssl.SSLContext, on_heartbeat: Callable[[str, Any, Link, bool], None]
) -> asyncio.AbstractServer:
    """`on_heartbeat` is given each node's name, report and link, and whether it is leaving."""
    newest: dict[str, tuple[float, int]] = {}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = Link(writer)
        try:
            # asyncio does this only for sockets of its own making. Without it, a reply waits 40 ms for an ACK.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while line := await reader.readline():
                message = messages.decode(line)
                link.number, link.echo = message["number"], message["echo"]
                # An echo from the future is for a predecessor that had this port before a reboot.
                if link.echo is not None and link.echo <= time.monotonic():
                    # After an outage, TCP still delivers what was sent on a connection that has since been replaced.
                    if (link.echo, link.number) < newest.get(message["node"], (-math.inf, 0)):
                        return
                    newest[message["node"]] = link.echo, link.number
                on_heartbeat(message["node"], message["report"], link, message["leaving"])
        except (OSError, ValueError, KeyError, TypeError, Refusal):
            pass  # The supervisor dials again.
        finally:
            writer.close()

    return await asyncio.start_server(
        serve,
        sock=listener,
        ssl=context,
        backlog=1024,
        limit=messages.MAX_HEARTBEAT_BYTES,
        ssl_handshake_timeout=tls.HANDSHAKE_SECONDS,
    )
