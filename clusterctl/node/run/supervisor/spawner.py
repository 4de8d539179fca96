"""Starting processes that must outlive an attempt, which a supervisor ends by killing all of its descendants."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from typing import Any, BinaryIO, cast

from clusterctl.node import messages
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import RunFolder


class Spawner:
    """A process beside the watchdog, which ends when the watchdog and the supervisor both have."""

    def __init__(self, folder: RunFolder) -> None:
        """Call it before this process adopts orphans or starts a thread."""
        ours, theirs = socket.socketpair()
        if not (child := os.fork()):
            try:
                if not os.fork():
                    _serve(folder, theirs)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        theirs.close()
        self._stream = cast(BinaryIO, ours.makefile("rwb"))
        self._lock = threading.Lock()

    def spawn(self, role: str, handover: dict[str, Any]) -> Any:
        """As `daemon.spawn`."""
        request = os.urandom(8).hex()
        with self._lock:
            messages.send(self._stream, [request, role, handover])
            # A supervisor that was killed may have left a reply unread.
            while (reply := messages.receive(self._stream))["request"] != request:
                pass
        if "problem" in reply:
            raise Refusal(reply["problem"])
        return reply["announced"]


def _serve(folder: RunFolder, connection: socket.socket) -> None:
    daemon.let_go_of_starter()
    # The supervisor's locks would make it seem alive for as long as this process is.
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, connection.fileno()}:
        with contextlib.suppress(OSError):
            os.close(descriptor)
    stream = cast(BinaryIO, connection.makefile("rwb"))
    while True:
        request, role, handover = messages.receive(stream)
        try:
            reply = {"announced": daemon.spawn(folder, role, handover)}
        except (Refusal, OSError) as error:
            reply = {"problem": problem_of(error)}
        messages.send(stream, {**reply, "request": request})
