"""A queued run's secrets on one node, kept only in memory. After a reboot it gets them from a peer, or the user."""

from __future__ import annotations

import time
from typing import Any, BinaryIO, Sequence

from clusterctl.node import messages, network, tls
from clusterctl.node.run.election import secrets
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.peer_server import PeerServer

_FETCH_SECONDS = 2.0


class SecretKeeper:
    """Keeps the secrets in `startup`, and gives them to the run's other nodes."""

    def __init__(self, folder: RunFolder, spec: Spec, startup: dict[str, Any]) -> None:
        self._folder, self._spec, self._startup = folder, spec, startup
        self._due = 0.0
        self._server = None
        if spec["secrets"] or (spec["notify"] and spec["notify"]["webhook_env"]):
            context = tls.context_for(startup["credentials"], folder.path, server=True)
            self._server = PeerServer(network.claim_port(spec["plan"]["address"]), context)
            secrets.serve(self._server, startup)
            self._server.handle("take_secrets", self._take)
        self.port = self._server.port if self._server else 0

    @property
    def lacks_for_ranks(self) -> bool:
        return secrets.lacks_for_ranks(self._spec, self._startup)

    @property
    def has_all(self) -> bool:
        return not self.lacks_for_ranks and not secrets.lacks_for_notices(self._spec, self._startup)

    def fetch(self, sources: Sequence[tuple[str, int]]) -> None:
        if sources and not self.has_all and time.monotonic() >= self._due:
            context = tls.context_for(self._startup["credentials"], self._folder.path, server=False)
            peers = [(self._spec["addresses"][node], port) for node, port in sources]
            secrets.fetch(self._spec, self._startup, peers, context)
            self._due = time.monotonic() + _FETCH_SECONDS

    def _take(self, message: Any, stream: BinaryIO) -> None:
        """From `restart`, when no node has them any more."""
        for kind in ("secrets", "notify_secrets"):
            self._startup[kind].update(message[kind])
        messages.send(stream, {})

    def close(self) -> None:
        if self._server:
            self._server.close()
