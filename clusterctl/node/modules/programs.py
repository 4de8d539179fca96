"""Exchanging input and output with a program that a task runs."""

from __future__ import annotations

import os
import re
import select
import selectors
import subprocess
import time
from typing import Callable

_AFTER_EXIT_SECONDS = 1.0
_UPDATE_SECONDS = 0.4
_LONGEST_LINE = 4096


class Relay:
    """Passes a running program's output on: `all` of its lines, now and then the `last`, or `nothing`."""

    def __init__(self, watch: str, send: Callable[[str], None]) -> None:
        self._watch = watch
        self._send = send
        self._unsent: dict[int, bytes] = {}
        self._next_update = time.monotonic() + _UPDATE_SECONDS
        self._tail = self._sent_tail = b""

    def take(self, stream: int, data: bytes) -> None:
        """Empty data is the stream's end."""
        if self._watch == "last":
            self._tail = (self._tail + data)[-_LONGEST_LINE:]
        elif self._watch == "all":
            whole = self._unsent.get(stream, b"") + data
            end = whole.rfind(b"\n") + 1
            end = end if data and len(whole) - end < _LONGEST_LINE else len(whole)
            self._unsent[stream] = whole[end:]
            if end:
                self._send(whole[:end].decode(errors="replace"))

    def tick(self) -> None:
        if self._tail != self._sent_tail and time.monotonic() > self._next_update:
            self._sent_tail, self._next_update = self._tail, time.monotonic() + _UPDATE_SECONDS
            self._send(re.split(rb"[\r\n]", self._tail.rstrip())[-1][:300].decode(errors="replace"))


def communicate(process: subprocess.Popen[bytes], unsent: bytes, relay: Relay) -> list[bytes]:
    """As `Popen.communicate`, but it does not wait for a daemon that the command left holding its output."""
    assert process.stdin and process.stdout and process.stderr
    outputs = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    deadline = float("inf")
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        for descriptor in outputs:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map() and time.monotonic() < deadline:
            if process.poll() is not None:
                deadline = min(deadline, time.monotonic() + _AFTER_EXIT_SECONDS)
            relay.tick()
            for key, _ in selector.select(timeout=0.1):
                if key.fd in outputs:
                    data = os.read(key.fd, 1024 * 1024)
                    outputs[key.fd] += data
                    relay.take(key.fd, data)
                    if not data:
                        selector.unregister(key.fd)
                    continue
                try:
                    unsent = unsent[os.write(key.fd, unsent[: select.PIPE_BUF]) :]
                except BrokenPipeError:
                    unsent = b""
                if not unsent:
                    selector.unregister(key.fd)
                    process.stdin.close()
    return [bytes(output) for output in outputs.values()]
