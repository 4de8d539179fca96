"""Cutting a process's output into lines, as a terminal would show them."""

from __future__ import annotations

import re
from typing import Iterable

from clusterctl.node.run.logs.redaction import redactor_for

# A longer line is stored as several, with no byte lost.
MAX_LINE_BYTES = 1024 * 1024

_LINE_END = re.compile(rb"\r+\n")
# tqdm goes back up after drawing a nested bar, and down again to redraw it.
_CURSOR_UP = b"\x1b[A"
_UP_AND_DOWN = re.compile(rb"(?:\x1b\[A)+\n+")


class LineCutter:
    """A carriage return starts the line again, so that a progress bar leaves only its last state."""

    def __init__(self, secrets: Iterable[bytes] = ()) -> None:
        self._redactor = redactor_for(tuple(secrets))
        self._pending = b""  # As it came, since a secret in it may be incomplete.

    def feed(self, data: bytes) -> bytes:
        """The lines that are complete now, each with its newline."""
        text = self._pending + data
        if b"\x1b" in text:  # Which is far quicker to look for.
            text = _UP_AND_DOWN.sub(b"\r", text)
        end = text.rfind(b"\n") + 1
        complete, pending = text[:end], text[end:]
        if b"\r" in complete:
            lines = _LINE_END.sub(b"\n", complete).split(b"\n")
            complete = b"\n".join(line.rpartition(b"\r")[2] for line in lines)
        pending = pending[max(pending.rstrip(b"\r").rfind(b"\r"), 0) :]
        if len(pending) > MAX_LINE_BYTES:
            cut = self._redactor.safe_cut(pending)
            complete, pending = complete + pending[:cut].strip(b"\r") + b"\n", pending[cut:]
        self._pending = pending
        return self._redactor.redact(complete)

    def finish(self) -> bytes:
        return self.feed(b"\n") if self._pending.strip(b"\r") else b""

    @property
    def is_redrawing(self) -> bool:
        return b"\r" in self._pending

    def unfinished(self) -> bytes:
        """The line so far."""
        return self._redactor.redact_unfinished(self._pending.strip(b"\r").replace(_CURSOR_UP, b""))
