"""A way for a thread or a signal to interrupt a `select`."""

from __future__ import annotations

import contextlib
import os


class Waker:
    def __init__(self) -> None:
        self._read_end, self.write_end = os.pipe()
        os.set_blocking(self._read_end, False)
        os.set_blocking(self.write_end, False)

    def fileno(self) -> int:
        return self._read_end

    def wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self.write_end, b"\0")

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self._read_end, 65536)
