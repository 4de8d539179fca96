"""The signs of life of one node's ranks or step: what they print, and whether their processes do anything."""

from __future__ import annotations

import contextlib
import os
import re
import time

from clusterctl.node import processes
from clusterctl.node.run.logs.logfile import Stream
from clusterctl.node.run.logs.progress_lines import metrics_pattern, parse_progress
from clusterctl.node.run.metrics.nan_watch import NanWatch
from clusterctl.node.run.model.status import Liveness
from clusterctl.node.system_files import read

# Only the end of each read is searched for steps and NaNs, so that a flood of output costs no more.
_SEARCHED_BYTES = 4096
_STEP = re.compile(rb"(?i)\b(?:step|iter|iteration|epoch)\b[\s:=#'\"]{0,12}(\d{1,12})")
_SAVED = re.compile(rb"(?i)\bsaved\b")
_SAMPLE_SECONDS = 2.0
_BUSY_SHARE_OF_A_CORE = 0.1
_BUSY_BYTES_A_SECOND = 100_000
_TRAFFIC = ("rchar", "wchar", "read_bytes")  # Only the last counts what is read through a mapping.


class ActivityMonitor:
    """`feed` is called from the recorder's thread."""

    def __init__(self, marks: dict[str, str], pattern: str | None) -> None:
        self.latest_step: int | None = None
        self.printed_saved_at: float | None = None
        self._marks = marks
        self._pattern = re.compile(pattern, re.MULTILINE) if pattern else None
        self._metrics_pattern = metrics_pattern(pattern)
        self.nan = NanWatch(self._metrics_pattern)
        self._liveness: Liveness = {
            "progress_count": 0, "activity_count": 0, "io_count": 0,
            "finite_losses": 0, "is_nan": False, "is_stopped": False, "step": None,
        }  # fmt: skip
        self._sampled_at = 0.0
        self._usages: dict[int, tuple[float, int]] = {}

    def feed(self, stream: Stream, data: bytes) -> None:
        end = data[-_SEARCHED_BYTES:]
        liveness = self._liveness
        liveness["activity_count"] += 1
        liveness["progress_count"] += not self._pattern or bool(self._pattern.search(data.decode(errors="replace")))
        if isinstance(stream, str):  # A step's.
            return
        if (step := self._step_in(end[-400:])) is not None:
            self.latest_step, liveness["step"] = step, max(step, liveness["step"] or 0)
        if self.latest_step is None and _SAVED.search(end[-400:]):
            self.printed_saved_at = time.monotonic()
        # A line's end alone could lack the word that makes it an evaluation's.
        self.nan.feed(stream, end if len(end) == len(data) else end.partition(b"\n")[2], time.monotonic())

    def _step_in(self, text: bytes) -> int | None:
        if self._metrics_pattern and "step" in self._metrics_pattern.groupindex:
            parsed = (parse_progress(line, self._metrics_pattern) for line in reversed(text.splitlines()))
            return next((each.step for each in parsed if each), None)
        steps = _STEP.findall(text)
        return int(steps[-1]) if steps else None

    def liveness(self, should_sample: bool) -> Liveness:
        now = time.monotonic()
        if not should_sample:
            self._usages, self._liveness["is_stopped"] = {}, False
        elif now - self._sampled_at >= _SAMPLE_SECONDS:
            self._sample(now - self._sampled_at)
            self._sampled_at = now
        return {**self._liveness, "finite_losses": self.nan.finite_losses, "is_nan": bool(self.nan.streaks)}

    def _sample(self, seconds: float) -> None:
        before, self._usages = self._usages, {}
        states = set()
        for pid in processes.marked(self._marks):
            with contextlib.suppress(OSError, IndexError):
                state, self._usages[pid] = _usage_of(pid)
                states.add(state)
        self._liveness["is_stopped"] = b"T" in states
        # Processes that cannot be seen, as on macOS or under another user, may well be busy.
        # So may one that waits for a disk, as when a checkpoint is flushed to slow storage.
        may_be_busy = not self._usages or b"D" in states
        pairs = [(before[pid], usage) for pid, usage in self._usages.items() if pid in before]
        has_computed = any(new[0] - old[0] > _BUSY_SHARE_OF_A_CORE * seconds for old, new in pairs)
        has_moved_data = any(new[1] - old[1] > _BUSY_BYTES_A_SECOND * seconds for old, new in pairs)
        self._liveness["activity_count"] += may_be_busy or has_computed
        self._liveness["io_count"] += not self._usages or has_moved_data


def _usage_of(pid: int) -> tuple[bytes, tuple[float, int]]:
    """Its state; and the CPU seconds and the bytes read and written so far, with those of its finished children."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    moved = sum(int(line.split()[1]) for line in read(f"/proc/{pid}/io").splitlines() if line.startswith(_TRAFFIC))
    return fields[0], (sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"), moved)
