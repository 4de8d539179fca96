"""Running the engine's program for work that can take an hour."""

from __future__ import annotations

import collections
import contextlib
import re
import shutil
import subprocess
from typing import IO, Callable

from clusterctl.node import agent
from clusterctl.node.deadlines import in_thread
from clusterctl.node.refusal import Refusal

_LINES_KEPT = 30
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_ROOM_FIX = "Make room there. The engine's 'system df' shows what it holds, and 'image prune' frees some."


def run_engine(
    argv: list[str],
    failure: str,
    fix: str = "",
    feed: IO[bytes] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> list[str]:
    """Gives its last lines. It is ended if the controller leaves."""
    last: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
    faults: list[Exception] = []
    stdin = subprocess.PIPE if feed else subprocess.DEVNULL
    with subprocess.Popen(argv, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd="/") as process:
        assert process.stdout
        in_thread(_end_if_cancelled, process)
        if feed:
            in_thread(_feed, feed, process, faults)
        for raw in process.stdout:
            if line := _COLOUR.sub("", raw.decode(errors="replace")).rstrip().rpartition("\r")[2][:500]:
                last.append(line)
                if on_line:
                    on_line(line)
        process.wait()
    if faults:
        raise Refusal(f"{failure}: {faults[0]}", fix)
    if process.returncode:
        output = "".join(f"\n  {line}" for line in last) if len(last) > 1 else f" {''.join(last)}"
        raise Refusal(f"{failure}:{output}", _ROOM_FIX if "no space left" in output.lower() else fix)
    return list(last)


def _end_if_cancelled(process: subprocess.Popen[bytes]) -> None:
    while process.returncode is None:
        if agent.cancelled.wait(0.2):
            process.terminate()
            return


def _feed(source: IO[bytes], process: subprocess.Popen[bytes], faults: list[Exception]) -> None:
    assert process.stdin
    with contextlib.suppress(BrokenPipeError), process.stdin:  # Closing flushes, which can fail in the same way.
        try:
            shutil.copyfileobj(source, process.stdin, 1024 * 1024)
        except BrokenPipeError:
            pass  # The engine says why it stopped reading.
        except Exception as error:  # Each way of packing has errors of its own.
            faults.append(error)
