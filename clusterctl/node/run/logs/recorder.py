"""Drains the ranks' pipes into the node's log, in a thread of its own."""

from __future__ import annotations

import contextlib
import os
import selectors
import threading
import time
from typing import Callable, Iterable

from clusterctl.node.run.logs.lines import LineCutter
from clusterctl.node.run.logs.logfile import LINE, PARTIAL, PROGRESS, LogWriter, Speaker
from clusterctl.node.run.rpc.waker import Waker

# An unfinished line is stored at most this often, however fast a bar redraws.
REDRAW_SECONDS = 0.5
TAIL_LINES = 200
_TAIL_BYTES = 32768
_MAX_PREVIEW_BYTES = 1024
_PIPE_BYTES = 65536


class _Source:  # Not a dataclass, whose import alone is a tenth of a supervisor's start.
    def __init__(self, descriptor: int, attempt: int, speaker: Speaker, cutter: LineCutter) -> None:
        self.descriptor = descriptor
        self.attempt = attempt
        self.speaker = speaker
        self.cutter = cutter
        self.tail = b""
        self.redraw_at: float | None = None
        self.is_open = True
        self.has_bars = False


class Recorder:
    def __init__(self, writer: LogWriter, secrets: Iterable[bytes]) -> None:
        self.on_output: Callable[[Speaker, bytes], None] = lambda speaker, data: None
        self._writer = writer
        self._secrets = tuple(secrets)
        self._sources: dict[Speaker, _Source] = {}
        self._selector = selectors.DefaultSelector()
        self._waker = Waker()
        self._selector.register(self._waker, selectors.EVENT_READ)
        self._lock = threading.Lock()
        threading.Thread(target=self._pump, daemon=True).start()

    def add(self, descriptor: int, attempt: int, speaker: Speaker) -> None:
        os.set_blocking(descriptor, False)
        source = _Source(descriptor, attempt, speaker, LineCutter(self._secrets))
        with self._lock:
            self._sources[speaker] = source
            self._selector.register(descriptor, selectors.EVENT_READ, source)
        self._waker.wake()

    def tail(self, speaker: Speaker) -> list[str]:
        """The last lines that it has written."""
        with self._lock:
            if not (source := self._sources.get(speaker)):
                return []
            self._drain(source)
            text = source.tail + source.cutter.unfinished()[-_TAIL_BYTES:]
        return text.decode(errors="replace").splitlines()[-TAIL_LINES:]

    def finish(self) -> None:
        with self._lock:
            for source in self._sources.values():
                self._drain(source)
                self._close(source)
            self._sources.clear()

    def _pump(self) -> None:
        timeout = None
        while True:
            ready = self._selector.select(timeout)
            self._waker.clear()
            with self._lock:
                for key, _ in ready:
                    if key.data:
                        self._read(key.data)
                timeout = self._store_unfinished()

    def _drain(self, source: _Source) -> None:
        # Bounded, because a child of the process may still be writing.
        for _ in range(64):
            if not self._read(source):
                return

    def _read(self, source: _Source) -> bool:
        data = None
        if source.is_open:
            with contextlib.suppress(BlockingIOError):
                data = os.read(source.descriptor, _PIPE_BYTES)
        if data:
            has_ended_a_line = self._store(source, source.cutter.feed(data))
            source.has_bars |= source.cutter.is_redrawing
            # Lines that are printed above a bar, however often, must not keep its state from being stored.
            if source.redraw_at is None or (has_ended_a_line and not source.has_bars):
                source.redraw_at = time.monotonic() + REDRAW_SECONDS
        elif data is not None:
            self._close(source)
        return bool(data)

    def _store(self, source: _Source, lines: bytes) -> bool:
        if lines:
            self._writer.write(source.attempt, source.speaker, LINE, lines)
            self.on_output(source.speaker, lines)
            source.tail = (source.tail + lines[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return bool(lines)

    def _store_unfinished(self) -> float | None:
        """Returns how soon to call again."""
        now = time.monotonic()
        for source in self._sources.values():
            if source.redraw_at is not None and now >= source.redraw_at:
                source.redraw_at = None
                if text := source.cutter.unfinished()[:_MAX_PREVIEW_BYTES]:
                    kind = PROGRESS if source.cutter.is_redrawing else PARTIAL
                    self._writer.write(source.attempt, source.speaker, kind, text + b"\n")
                    self.on_output(source.speaker, text)
        return min((each.redraw_at - now for each in self._sources.values() if each.redraw_at), default=None)

    def _close(self, source: _Source) -> None:
        if source.is_open:
            source.is_open = False
            self._store(source, source.cutter.finish())
            self._selector.unregister(source.descriptor)
            os.close(source.descriptor)
