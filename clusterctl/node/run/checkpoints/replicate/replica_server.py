"""A checkpoint manager's port, where the run's other nodes leave parts and ask for them."""

from __future__ import annotations

import contextlib
import os
import socket
import ssl
import threading
import time
from typing import Any, BinaryIO, Callable

from clusterctl.node import network
from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.run.checkpoints.choice import Offer
from clusterctl.node.run.checkpoints.parts import checked_id
from clusterctl.node.run.checkpoints.replicate import protocol
from clusterctl.node.run.checkpoints.store import Store

# Strangers who connect and say nothing can use up only so many of the supervisor's threads and descriptors.
_HANDSHAKES = 128


class ReplicaServer:
    def __init__(
        self, address: str, context: ssl.SSLContext, store: Callable[[], Store], offer: Callable[[], Offer]
    ) -> None:
        self._context, self._store, self._offer = context, store, offer
        self._listener = network.claim_port(address)
        self._listener.listen(1024)
        self.port: int = self._listener.getsockname()[1]
        self._handshakes = threading.Semaphore(_HANDSHAKES)
        self._is_closed = False
        self._choice: dict[str, Any] = {}
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        while not self._is_closed:
            self._handshakes.acquire()
            try:
                threading.Thread(target=self._attend, args=(self._listener.accept()[0],), daemon=True).start()
            except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                self._handshakes.release()
                time.sleep(0.1)

    def _attend(self, raw: socket.socket) -> None:
        try:
            raw.settimeout(protocol.DIAL_SECONDS)
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = self._context.wrap_socket(raw, server_side=True)
        except OSError:
            raw.close()
            return  # Not one of the run's nodes.
        finally:
            self._handshakes.release()
        link.settimeout(protocol.SILENCE_SECONDS)
        stream: BinaryIO = link.makefile("rwb")  # type: ignore[assignment]
        with contextlib.suppress(OSError), link, stream:
            try:
                self._answer(protocol.hear(stream), stream)
            except Refusal as refusal:
                protocol.say(stream, {"refusal": refusal.problem})
            except OSError as error:
                protocol.say(stream, {"refusal": describe_os_error(error)})
            except (LookupError, TypeError, ValueError, OverflowError):
                protocol.say(stream, {"refusal": "the request was garbled"})

    def _answer(self, request: dict[str, Any], stream: BinaryIO) -> None:
        store, verb = self._store(), request["verb"]
        if verb == "take":
            purpose = os.urandom(4).hex()
            try:
                protocol.receive_part(stream, store, purpose, kept_free=1)
            finally:
                store.drop_staged(purpose)
        elif verb == "give":
            if not (manifest := store.manifest(checked_id(request["id"]))):
                raise Refusal("it no longer has that part")
            protocol.send_part(stream, store, manifest)
        elif verb == "keep":
            store.drop_others(request["attempt"], request["node_rank"], list(request["ids"]))
            protocol.say(stream, {})
        elif verb == "offer":
            protocol.say(stream, dict(self._offer()))
        elif verb == "note_choice":
            self._choice = {"attempt": request["attempt"], "choice": request["choice"]}
            protocol.say(stream, {})
        elif verb == "tell_choice" and self._choice.get("attempt") == request["attempt"]:
            protocol.say(stream, self._choice)
        else:
            raise Refusal("it has no answer to that")
