"""A run's secrets are never on a disk, so a node that has rebooted gets them from one that has not."""

from __future__ import annotations

import contextlib
import ssl
from typing import Any, Iterable

from clusterctl.node import messages
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.rpc import peer_server

_KINDS = ("secrets", "notify_secrets")
_DIAL_SECONDS = 3.0


def serve(server: peer_server.PeerServer, startup: dict[str, Any]) -> None:
    server.handle("secrets", lambda _, stream: messages.send(stream, {kind: startup[kind] for kind in _KINDS}))


def lacks_for_ranks(spec: Spec, startup: dict[str, Any]) -> bool:
    return bool(spec["node_template"]) and not startup["secrets"].keys() >= set(spec["secrets"])


def lacks_for_notices(spec: Spec, startup: dict[str, Any]) -> bool:
    return bool(spec["notify"] and spec["notify"]["webhook_env"] and not startup["notify_secrets"])


def fetch(spec: Spec, startup: dict[str, Any], peers: Iterable[tuple[str, int]], context: ssl.SSLContext) -> None:
    """Adds to the two dictionaries in `startup`, which may begin empty, until they lack nothing."""
    for peer in peers:
        if not lacks_for_ranks(spec, startup) and not lacks_for_notices(spec, startup):
            return
        with contextlib.suppress(OSError, Refusal):
            theirs = peer_server.ask(peer, context, {"kind": "secrets"}, _DIAL_SECONDS)
            for kind in _KINDS if spec["node_template"] else _KINDS[1:]:
                startup[kind].update(theirs[kind])
