"""The thread that copies this node's parts to its peer, and has the peer drop those that are no longer wanted."""

from __future__ import annotations

import ssl
import threading
import time
from typing import Callable, NamedTuple

from clusterctl.node import messages
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.checkpoints.parts import id_of
from clusterctl.node.run.checkpoints.replicate import part_copy
from clusterctl.node.run.checkpoints.store import Store
from clusterctl.node.run.model.checkpoints import Part

_RETRY_SECONDS = (0.5, 1, 2, 5, 10)


class CopyRequest(NamedTuple):
    peer: tuple[str, int]
    attempt: int
    node_rank: int
    wanted: list[Part]  # Stamped with the nodes' levels, the most urgent first.
    kept: list[str]


class _Cancelled(Exception):
    pass


class Replicator:
    def __init__(self, context: ssl.SSLContext, rate: int, store: Callable[[], Store], on_copied: Callable[[], None]):
        self._context, self._rate, self._store, self._on_copied = context, rate, store, on_copied
        self._request: CopyRequest | None = None
        self._changed = threading.Event()
        self._delivered: frozenset[tuple[tuple[str, int], str]] = frozenset()
        self._peer_keeps: tuple[tuple[str, int], list[str]] | None = None
        self._is_closed = False
        self.problem: str | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def assign(self, request: CopyRequest | None) -> None:
        if request != self._request:
            self._request = request
            self._changed.set()

    def close(self) -> None:
        self._is_closed, self._request = True, None
        self._changed.set()

    def has_delivered(self, part: Part, peer: tuple[str, int] | None) -> bool:
        return (peer, id_of(part)) in self._delivered

    def _run(self) -> None:
        failures = 0
        while not self._is_closed:
            self._changed.wait()
            self._changed.clear()
            try:
                while (request := self._request) and self._step(request):
                    self._on_copied()
                failures, self.problem = 0, None
            except _Cancelled:
                self._changed.set()
            except (OSError, Refusal) as error:
                reason = problem_of(error)
                if failures:  # One failure is usual when a node is lost, or the job rewrites a file.
                    self.problem = f"its checkpoints are not being copied to {request and request.peer[0]}: {reason}"
                time.sleep(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])
                failures += 1
                self._changed.set()

    def _step(self, request: CopyRequest) -> bool:
        """Dropping comes first, to make room. False when there is nothing left to do."""
        peer, attempt, node_rank, wanted, kept = request
        if self._peer_keeps != (peer, kept) and (self._delivered or wanted):
            message = {"verb": "keep_only", "attempt": attempt, "node_rank": node_rank, "ids": kept}
            part_copy.request(peer, self._context, message)
            self._peer_keeps = peer, kept
            self._delivered = frozenset(each for each in self._delivered if each[1] in kept)
        for part in (each for each in wanted if not self.has_delivered(each, peer)):
            if manifest := self._store().manifest(id_of(part)):
                with part_copy.connect(peer, self._context) as stream:
                    messages.send(stream, {"verb": "put_part"})
                    part_copy.send_part(stream, self._store(), {**manifest, "part": part}, self._throttle(peer, part))
                self._delivered |= {(peer, id_of(part))}
                self.problem = None
                return True
        return False

    def _throttle(self, peer: tuple[str, int], part: Part) -> Callable[[int], None]:
        """Holds a copy to the job's rate, and cancels it once it is no longer wanted."""
        due = time.monotonic()

        def throttle(size: int) -> None:
            nonlocal due
            if not (request := self._request) or request.peer != peer or id_of(part) not in request.kept:
                raise _Cancelled
            # Time lost to a slow disk is not made up with a burst.
            due = max(due, time.monotonic() - 0.05) + size / self._rate
            if (early := due - time.monotonic()) > 0:  # Even a sleep of no time takes longer than a small file.
                time.sleep(early)

        return throttle
