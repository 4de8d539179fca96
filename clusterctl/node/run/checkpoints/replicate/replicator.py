"""The thread that copies this node's parts to its peer, and has the peer drop those that are no longer wanted."""

from __future__ import annotations

import ssl
import threading
import time
from typing import Callable, NamedTuple

from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.checkpoints.parts import Part, id_of
from clusterctl.node.run.checkpoints.replicate import protocol
from clusterctl.node.run.checkpoints.store import Store

_RETRY_SECONDS = (0.5, 1, 2, 5, 10)


class CopyRequest(NamedTuple):
    peer: tuple[str, int]
    attempt: int
    node_rank: int
    wanted: list[Part]  # Stamped with the nodes' levels, the most urgent first.
    kept: list[str]


class _CalledOff(Exception):
    pass


class Replicator:
    def __init__(self, context: ssl.SSLContext, rate: int, store: Callable[[], Store], wake: Callable[[], None]):
        self._context, self._rate, self._store, self._tell = context, rate, store, wake
        self._copy_request: CopyRequest | None = None
        self._changed = threading.Event()
        self._delivered: frozenset[tuple[tuple[str, int], str]] = frozenset()
        self._told: tuple[tuple[str, int], list[str]] | None = None
        self._is_closed = False
        self.problem: str | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def assign(self, copy_request: CopyRequest | None) -> None:
        if copy_request != self._copy_request:
            self._copy_request = copy_request
            self._changed.set()

    def close(self) -> None:
        self._is_closed, self._copy_request = True, None
        self._changed.set()

    def has_delivered(self, part: Part, peer: tuple[str, int] | None) -> bool:
        return (peer, id_of(part)) in self._delivered

    def _run(self) -> None:
        failures = 0
        while not self._is_closed:
            self._changed.wait()
            self._changed.clear()
            try:
                while (copy_request := self._copy_request) and self._step(copy_request):
                    self._tell()
                failures, self.problem = 0, None
            except _CalledOff:
                self._changed.set()
            except (OSError, Refusal) as error:
                reason = problem_of(error)
                if failures:  # One failure is usual when a node is lost, or the job rewrites a file.
                    self.problem = (
                        f"its checkpoints are not being copied to {copy_request and copy_request.peer[0]}: {reason}"
                    )
                time.sleep(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])
                failures += 1
                self._changed.set()

    def _step(self, copy_request: CopyRequest) -> bool:
        """Dropping comes first, to make room. False when there is nothing left to do."""
        if self._told != (copy_request.peer, copy_request.kept) and (self._delivered or copy_request.wanted):
            with protocol.calling(copy_request.peer, self._context) as stream:
                request = {
                    "verb": "keep",
                    "attempt": copy_request.attempt,
                    "node_rank": copy_request.node_rank,
                    "ids": copy_request.kept,
                }
                protocol.say(stream, request)
                protocol.hear(stream)
            self._told = copy_request.peer, copy_request.kept
            self._delivered = frozenset(each for each in self._delivered if each[1] in copy_request.kept)
        for part in (each for each in copy_request.wanted if not self.has_delivered(each, copy_request.peer)):
            if manifest := self._store().manifest(id_of(part)):
                with protocol.calling(copy_request.peer, self._context) as stream:
                    protocol.say(stream, {"verb": "take"})
                    protocol.send_part(
                        stream, self._store(), {**manifest, "part": part}, self._pace(copy_request, part)
                    )
                self._delivered |= {(copy_request.peer, id_of(part))}
                self.problem = None
                return True
        return False

    def _pace(self, copy_request: CopyRequest, part: Part) -> Callable[[int], None]:
        throttle = protocol.Throttle(self._rate)

        def pace(size: int) -> None:
            present = self._copy_request
            if not present or present.peer != copy_request.peer or id_of(part) not in present.kept:
                raise _CalledOff
            throttle.spend(size)

        return pace
