"""A checkpoint manager's port, where the run's other nodes leave parts and ask for them."""

from __future__ import annotations

import ssl
from typing import Any, BinaryIO, Callable

from clusterctl.node import messages, network, tls
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.checkpoints.parts import checked_id
from clusterctl.node.run.checkpoints.replicate import part_copy
from clusterctl.node.run.checkpoints.restore.choice import Offer
from clusterctl.node.run.checkpoints.store import Store, passing_purpose


class ReplicaServer(tls.Server):
    def __init__(
        self, address: str, context: ssl.SSLContext, store: Callable[[], Store], offer: Callable[[], Offer]
    ) -> None:
        self._store, self._offer = store, offer
        self._choice: dict[str, Any] = {}
        super().__init__(network.claim_port(address), context, self._answer_or_refuse, part_copy.SILENCE_SECONDS)

    def _answer_or_refuse(self, stream: BinaryIO) -> None:
        try:
            self._answer(messages.receive(stream), stream)
        except (OSError, Refusal) as error:
            messages.send(stream, {"refusal": problem_of(error)})
        except (LookupError, TypeError, ValueError, OverflowError):
            messages.send(stream, {"refusal": "the request was garbled"})

    def _answer(self, request: dict[str, Any], stream: BinaryIO) -> None:
        store, verb = self._store(), request["verb"]
        if verb == "put_part":
            purpose = passing_purpose()
            try:
                part_copy.receive_part(stream, store, purpose, kept_free=1)
            finally:
                store.drop_staged(purpose)
        elif verb in ("get_part", "get_manifest"):
            if not (manifest := store.manifest(checked_id(request["id"]))):
                raise Refusal("it no longer has that part")
            part_copy.send_part(stream, store, manifest) if verb == "get_part" else messages.send(stream, manifest)
        elif verb == "keep_only":
            store.drop_others(request["attempt"], request["node_rank"], list(request["ids"]))
            messages.send(stream, {})
        elif verb == "get_offer":
            messages.send(stream, self._offer())
        elif verb == "put_choice":
            self._choice = request
            messages.send(stream, {})
        elif verb == "get_choice" and self._choice.get("attempt") == request["attempt"]:
            messages.send(stream, self._choice["choice"])
        else:
            raise Refusal("it has no answer to that")
