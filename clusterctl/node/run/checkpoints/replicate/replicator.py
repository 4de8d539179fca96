"""The thread that copies this node's parts to its peer, and has the peer drop those that are no longer wanted."""

from __future__ import annotations

import ssl
import threading
import time
from typing import Callable, NamedTuple

from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.checkpoints.parts import Part, id_of
from clusterctl.node.run.checkpoints.replicate import protocol
from clusterctl.node.run.checkpoints.store import Vault

_RETRY_SECONDS = (0.5, 1, 2, 5, 10)


class Errand(NamedTuple):
    peer: tuple[str, int]
    attempt: int
    seat: int
    wanted: list[Part]  # Stamped with the seats' levels, the most urgent first.
    kept: list[str]


class _CalledOff(Exception):
    pass


class Courier:
    def __init__(self, context: ssl.SSLContext, rate: int, vault: Callable[[], Vault], wake: Callable[[], None]):
        self._context, self._rate, self._vault, self._tell = context, rate, vault, wake
        self._errand: Errand | None = None
        self._changed = threading.Event()
        self._delivered: frozenset[tuple[tuple[str, int], str]] = frozenset()
        self._told: tuple[tuple[str, int], list[str]] | None = None
        self._is_closed = False
        self.problem: str | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def assign(self, errand: Errand | None) -> None:
        if errand != self._errand:
            self._errand = errand
            self._changed.set()

    def close(self) -> None:
        self._is_closed, self._errand = True, None
        self._changed.set()

    def has_delivered(self, part: Part, peer: tuple[str, int] | None) -> bool:
        return (peer, id_of(part)) in self._delivered

    def _run(self) -> None:
        failures = 0
        while not self._is_closed:
            self._changed.wait()
            self._changed.clear()
            try:
                while (errand := self._errand) and self._step(errand):
                    self._tell()
                failures, self.problem = 0, None
            except _CalledOff:
                self._changed.set()
            except (OSError, Refusal) as error:
                reason = problem_of(error)
                if failures:  # One failure is usual when a node is lost, or the job rewrites a file.
                    self.problem = f"its checkpoints are not being copied to {errand and errand.peer[0]}: {reason}"
                time.sleep(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])
                failures += 1
                self._changed.set()

    def _step(self, errand: Errand) -> bool:
        """Dropping comes first, to make room. False when there is nothing left to do."""
        if self._told != (errand.peer, errand.kept) and (self._delivered or errand.wanted):
            with protocol.calling(errand.peer, self._context) as stream:
                request = {"verb": "keep", "attempt": errand.attempt, "seat": errand.seat, "ids": errand.kept}
                protocol.say(stream, request)
                protocol.hear(stream)
            self._told = errand.peer, errand.kept
            self._delivered = frozenset(each for each in self._delivered if each[1] in errand.kept)
        for part in (each for each in errand.wanted if not self.has_delivered(each, errand.peer)):
            if manifest := self._vault().manifest(id_of(part)):
                with protocol.calling(errand.peer, self._context) as stream:
                    protocol.say(stream, {"verb": "take"})
                    protocol.send_part(stream, self._vault(), {**manifest, "part": part}, self._pace(errand, part))
                self._delivered |= {(errand.peer, id_of(part))}
                self.problem = None
                return True
        return False

    def _pace(self, errand: Errand, part: Part) -> Callable[[int], None]:
        throttle = protocol.Throttle(self._rate)

        def pace(size: int) -> None:
            present = self._errand
            if not present or present.peer != errand.peer or id_of(part) not in present.kept:
                raise _CalledOff
            throttle.spend(size)

        return pace
