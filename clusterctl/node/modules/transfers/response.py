"""Reading the body of an answer, and knowing that it is whole."""

from __future__ import annotations

import contextlib
import gzip
import time
import zlib
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPException, HTTPResponse, InvalidURL
from http.cookiejar import CookieJar
from typing import Any, BinaryIO, Iterator, cast
from urllib.error import URLError

from clusterctl.node.modules.task import Failed, Task
from clusterctl.node.modules.transfers.urls import without_password

_BLOCK_BYTES = 256 * 1024
_PROGRESS_SECONDS = 2.0
_MIB = 1024 * 1024


class NotFetched(Failed):
    def __init__(self, url: str, reason: str) -> None:
        super().__init__(without_password(f"cannot fetch {url}: {reason}"))
        self.reason = without_password(reason)


@contextlib.contextmanager
def explaining_faults(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException, EOFError, ValueError, zlib.error) as error:
        raise NotFetched(url, _reason_for(error)) from None


def _reason_for(error: Exception) -> str:
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror
    if isinstance(cause, (ValueError, InvalidURL)):  # Their text can quote a header or a piece of a password.
        return "the URL, a header or the proxy is malformed"
    return str(cause) or type(cause).__name__


@dataclass
class Response:
    asked: str  # Messages name this URL, since the one that a redirect gives is often signed.
    url: str
    redirected: bool
    cookies: CookieJar
    stream: Any
    decompress: bool

    def __enter__(self) -> Response:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stream.close()

    @property
    def status(self) -> int | None:
        """Only HTTP has one."""
        return self.stream.status if isinstance(self.stream, HTTPResponse) else None

    @property
    def reason(self) -> str:
        return self.stream.reason if isinstance(self.stream, HTTPResponse) else ""

    @property
    def headers(self) -> Message:
        return cast(Message, self.stream.headers)

    @property
    def succeeded(self) -> bool:
        return self.status is None or 200 <= self.status < 300

    @property
    def summary(self) -> str:
        """In Ansible's words, because playbooks look for `OK` and `304` in `msg`."""
        if self.succeeded:
            return f"OK ({self.headers.get('Content-Length', 'unknown')} bytes)"
        return f"HTTP Error {self.status}: {self.reason}"

    def require_success(self, **values: Any) -> None:
        if self.status not in (None, 200):
            answer = f"the server answered {self.status} {self.reason}"
            raise Failed(f"cannot fetch {without_password(self.asked)}: {answer}", **values)

    def content(self) -> bytes:
        return b"".join(self.blocks())

    def save(self, task: Task, file: BinaryIO) -> None:
        length = self.headers.get("Content-Length", "")
        total = f" of {int(length) / _MIB:.0f}" if length.isdecimal() and not self._zipped else ""
        size, last_report = 0, time.monotonic()
        for block in self.blocks():
            size += file.write(block)
            if time.monotonic() - last_report >= _PROGRESS_SECONDS:
                task.report(f"downloading {without_password(self.asked)}: {size / _MIB:.0f}{total} MiB")
                last_report = time.monotonic()

    def blocks(self) -> Iterator[bytes]:
        source = gzip.GzipFile(fileobj=self.stream, mode="rb") if self._zipped else self.stream
        with explaining_faults(self.asked):
            while block := source.read1(_BLOCK_BYTES):
                yield block
            # http.client ends a body quietly when the connection closes early.
            if missing := getattr(self.stream, "length", 0):
                raise EOFError(f"the connection closed {missing} bytes before the end")

    @property
    def _zipped(self) -> bool:
        return self.decompress and self.headers.get("Content-Encoding", "").lower() == "gzip"
