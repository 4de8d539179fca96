"""Keeps a copy of this node's log on another member of the run, in a thread that nothing else waits for."""

from __future__ import annotations

import socket
import ssl
import threading
import time
from pathlib import Path
from typing import Any, Collection

from clusterctl.node import messages
from clusterctl.node.deadlines import in_thread, wait_until
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.logs.copy_sender import CopySender
from clusterctl.node.run.logs.copy_store import CopyStore
from clusterctl.node.run.logs.log_index import copies_in
from clusterctl.node.run.logs.logfile import segment_numbers
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import DesiredState
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc import peer_server

KIND = "log_copy"
COPY_SECONDS = 0.5
_SILENCE_SECONDS, _STALLS = 5.0, 24
_RETRY_SECONDS = 5.0  # After every member has been tried.
# Members join one by one, and each change of the holder would leave a copy behind.
_JOINING_SECONDS = 5.0
_CLOSING_SECONDS = 0.5


def ring_after(node: str, members: Collection[str]) -> list[str]:
    """Who is to hold that node's log, the first choice first. By name, so that a former member has a place too."""
    return sorted(set(members) - {node}, key=lambda name: (name < node, name))


class LogReplicator:
    def __init__(self, folder: RunFolder, spec: Spec, server: peer_server.PeerServer, context: ssl.SSLContext) -> None:
        """`context` is a client's."""
        self._folder, self._spec, self._context = folder, spec, context
        self._node = spec["plan"]["node"]
        self._began = time.monotonic()
        self._ports: dict[str, int] = {}  # Of the members that answer.
        self._is_closing = False
        self._wake = threading.Event()
        self._store = CopyStore(folder)
        server.handle(KIND, self._store.serve)
        # On Slurm the log is a link to shared storage, which outlives the node.
        self._thread = None if folder.logs.is_symlink() else in_thread(self._run)

    def update(self, desired: DesiredState | None) -> None:
        if not desired or (desired["run"]["ended"] and self._ports):
            return
        run = desired["run"]
        ports = {name: port for name, port in run["ports"].items() if name not in run["silent"]}
        has_all = len(run["ports"]) == len(self._spec["members"])
        if ports != self._ports and (has_all or time.monotonic() > self._began + _JOINING_SECONDS):
            self._ports = ports
            self._wake.set()

    def close(self) -> None:
        """Sends the last lines, and stays for those of the others, who learn the verdict at the same time."""
        deadline = time.monotonic() + _CLOSING_SECONDS
        self._is_closing = True
        self._wake.set()
        if self._thread:
            self._thread.join(_CLOSING_SECONDS)
        wait_until(lambda: not self._store.is_receiving, deadline - time.monotonic(), poll_seconds=0.005)

    def _holders(self) -> list[tuple[str, int]]:
        ports = self._ports
        return [(self._spec["addresses"][name], ports[name]) for name in ring_after(self._node, ports)]

    def _run(self) -> None:
        while True:
            holders = self._holders()
            for position, holder in enumerate(holders):
                self._copy_patiently(holder, holders[: position + 1])
                if self._is_closing:
                    return
                if self._holders() != holders:
                    break
            else:
                if self._is_closing:
                    return
                self._pause(_RETRY_SECONDS)

    def _pause(self, seconds: float) -> None:
        self._wake.wait(seconds)
        self._wake.clear()

    def _copy_patiently(self, holder: tuple[str, int], tried: list[tuple[str, int]]) -> None:
        """A holder's disk may stall behind a checkpoint, and to move on would leave a copy of the log on each node."""
        for _ in range(_STALLS):
            try:
                self._copy_to(holder, tried)
                return
            except (OSError, Refusal) as error:
                if not isinstance(error, socket.timeout) or self._is_closing or self._holders()[: len(tried)] != tried:
                    return

    def _copy_to(self, holder: tuple[str, int], tried: list[tuple[str, int]]) -> None:
        """Until it fails, or there is another choice than those that were tried."""
        with peer_server.connect(holder, self._context, {"kind": KIND}, _SILENCE_SECONDS) as stream:

            def ask(request: dict[str, Any], data: bytes) -> dict[str, Any]:
                stream.write(messages.encode({**request, "size": len(data)}))
                stream.write(data)
                stream.flush()
                return dict(messages.receive(stream, messages.MAX_HEARTBEAT_BYTES))

            own = f"{self._node}.{segment_numbers(self._folder.logs)[0]}"
            sender, ports = CopySender(self._folder.path, own, ask, is_original=True), None
            while self._holders()[: len(tried)] == tried:
                is_last = self._is_closing
                sender.send_news()
                if is_last:
                    return
                if ports != self._ports:
                    ports = self._ports
                    for path in self._orphans(ports):
                        CopySender(path, path.name, ask, is_original=False).send_news()
                self._pause(COPY_SECONDS)

    def _orphans(self, members: Collection[str]) -> list[Path]:
        """The copies of nodes that are gone. The first in line passes each on, so that it is in two places again."""
        copies = copies_in(self._folder).items()
        living = {*members, self._node}
        return [path for path, (node, _) in copies if node not in living and ring_after(node, living)[0] == self._node]
