"""Serves the controller's calls, each in a thread.

Since it is threaded, nothing that it calls may change the working directory, umask or environment.
"""

from __future__ import annotations

import gc
import importlib
import marshal
import os
import threading
import zlib
from importlib.util import MAGIC_NUMBER
from typing import Any, Callable

from clusterctl.node import wire
from clusterctl.node.refusal import Refusal, describe_os_error

# The core, and the modules that have arrived since, as text or as bytecode. Imports read from here.
code: dict[str, str | bytes] = {}

_serving = threading.local()
# Once this is set, work that has only been waiting for its turn must not begin.
cancelled = threading.Event()


def cancel() -> None:
    cancelled.set()


def caller() -> Callable[[str, str], None]:
    """A way to tell whoever made this thread's call how it is going."""
    tell: Callable[[str, str], None] = _serving.tell
    return tell


def serve() -> None:
    gc.set_threshold(20_000)  # Most of an agent's work is imports, which make no garbage.
    requests, replies = _take_standard_streams()
    writing = threading.Lock()

    def send(message: bytes) -> None:
        frame = memoryview(message)
        with writing:
            try:
                while frame:
                    frame = frame[os.write(replies, frame) :]
            except OSError:
                pass  # The controller has gone.

    def answer(request: dict[str, Any]) -> None:
        _serving.tell = lambda kind, text: send(wire.encode({"id": request["id"], "event": [kind, text]}))
        send(_perform(request))

    os.write(replies, wire.READY + MAGIC_NUMBER)
    decoder = wire.Decoder()
    while data := os.read(requests, 1024 * 1024):
        for request in decoder.feed(data):
            if "code" in request:
                code.update(marshal.loads(zlib.decompress(request["code"])))
            # Not a daemon thread: a package manager that is half-way when the link drops is left to finish.
            threading.Thread(target=answer, args=(request,)).start()
    cancel()
    gc.freeze()  # Which spares the exit a last collection.


def _take_standard_streams() -> tuple[int, int]:
    """Move the wire to descriptors that no child inherits and no stray print reaches."""
    requests, replies = os.dup(0), os.dup(1)
    os.set_blocking(replies, True)
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    os.close(null)
    return requests, replies


def _perform(request: dict[str, Any]) -> bytes:
    def encoded_result() -> bytes:
        function = getattr(importlib.import_module(request["module"]), request["function"])
        return wire.encode({"id": request["id"], "result": function(*request["args"], **request["kwargs"])})

    outcome = outcome_of(request["function"], encoded_result)
    return outcome.get("result") or wire.encode({"id": request["id"], **outcome})


def outcome_of(name: str, work: Callable[[], Any]) -> dict[str, Any]:
    """Its result, or else a problem and a fix."""
    fix = ""
    try:
        return {"result": work()}
    except Refusal as refusal:
        problem, fix = refusal.problem, refusal.fix
    except OSError as error:
        problem = describe_os_error(error)
    except Exception as error:
        problem = f"{name} failed: {type(error).__name__}: {error}"
    return {"problem": problem, "fix": fix}
