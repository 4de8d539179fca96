"""Drains the ranks' pipes into the node's log, in a thread of its own."""

from __future__ import annotations

import contextlib
import os
import selectors
import threading
import time
from typing import Callable, Iterable

from clusterctl.node.run.logs.lines import LineCutter
from clusterctl.node.run.logs.logfile import LINE, PARTIAL, PROGRESS, LogWriter, Stream
from clusterctl.node.run.rpc.waker import Waker

# An unfinished line is stored at most this often, however fast a bar redraws.
REDRAW_SECONDS = 0.5
TAIL_LINES = 200
_TAIL_BYTES = 32768
_MAX_PREVIEW_BYTES = 1024
_PIPE_BYTES = 65536


class _Pipe:  # Not a dataclass, whose import alone is a tenth of a supervisor's start.
    def __init__(self, descriptor: int, attempt: int, stream: Stream, cutter: LineCutter) -> None:
        self.descriptor = descriptor
        self.attempt = attempt
        self.stream = stream
        self.cutter = cutter
        self.tail = b""
        self.redraw_at: float | None = None
        self.is_open = True
        self.has_bars = False


class Recorder:
    def __init__(self, writer: LogWriter, secrets: Iterable[bytes]) -> None:
        self.on_output: Callable[[Stream, bytes], None] = lambda stream, data: None
        self._writer = writer
        self.secrets = tuple(secrets)  # For the pipes that are added from now on.
        self._pipes: dict[Stream, _Pipe] = {}
        self._selector = selectors.DefaultSelector()
        self._waker = Waker()
        self._selector.register(self._waker, selectors.EVENT_READ)
        self._lock = threading.Lock()
        threading.Thread(target=self._pump, daemon=True).start()

    def add(self, descriptor: int, attempt: int, stream: Stream) -> None:
        os.set_blocking(descriptor, False)
        pipe = _Pipe(descriptor, attempt, stream, LineCutter(self.secrets))
        with self._lock:
            self._pipes[stream] = pipe
            self._selector.register(descriptor, selectors.EVENT_READ, pipe)
        self._waker.wake()

    def tail(self, stream: Stream) -> list[str]:
        """The last lines that it has written."""
        with self._lock:
            if not (pipe := self._pipes.get(stream)):
                return []
            self._drain(pipe)
            text = pipe.tail + pipe.cutter.unfinished()[-_TAIL_BYTES:]
        return text.decode(errors="replace").splitlines()[-TAIL_LINES:]

    def finish(self) -> None:
        with self._lock:
            for pipe in self._pipes.values():
                self._drain(pipe)
                self._close(pipe)
            self._pipes.clear()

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

    def _drain(self, pipe: _Pipe) -> None:
        # Bounded, because a child of the process may still be writing.
        for _ in range(64):
            if not self._read(pipe):
                return

    def _read(self, pipe: _Pipe) -> bool:
        data = None
        if pipe.is_open:
            with contextlib.suppress(BlockingIOError):
                data = os.read(pipe.descriptor, _PIPE_BYTES)
        if data:
            has_ended_a_line = self._store(pipe, pipe.cutter.feed(data))
            pipe.has_bars |= pipe.cutter.is_redrawing
            # Lines that are printed above a bar, however often, must not keep its state from being stored.
            if pipe.redraw_at is None or (has_ended_a_line and not pipe.has_bars):
                pipe.redraw_at = time.monotonic() + REDRAW_SECONDS
        elif data is not None:
            self._close(pipe)
        return bool(data)

    def _store(self, pipe: _Pipe, lines: bytes) -> bool:
        if lines:
            self._writer.write(pipe.attempt, pipe.stream, LINE, lines)
            self.on_output(pipe.stream, lines)
            pipe.tail = (pipe.tail + lines[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return bool(lines)

    def _store_unfinished(self) -> float | None:
        """Returns how soon to call again."""
        now = time.monotonic()
        for pipe in self._pipes.values():
            if pipe.redraw_at is not None and now >= pipe.redraw_at:
                pipe.redraw_at = None
                if text := pipe.cutter.unfinished()[:_MAX_PREVIEW_BYTES]:
                    kind = PROGRESS if pipe.cutter.is_redrawing else PARTIAL
                    self._writer.write(pipe.attempt, pipe.stream, kind, text + b"\n")
                    self.on_output(pipe.stream, text)
        return min((each.redraw_at - now for each in self._pipes.values() if each.redraw_at), default=None)

    def _close(self, pipe: _Pipe) -> None:
        if pipe.is_open:
            pipe.is_open = False
            self._store(pipe, pipe.cutter.finish())
            self._selector.unregister(pipe.descriptor)
            os.close(pipe.descriptor)
