"""Stores a run's progress and its node's resource use on disk, in a thread that nothing else waits for."""

from __future__ import annotations

import contextlib
import json
import shutil
import threading
import time
from typing import Mapping

from clusterctl.node.deadlines import in_thread
from clusterctl.node.files import read_json, write_atomically
from clusterctl.node.run.metrics import gauges, progress, series
from clusterctl.node.run.metrics.device_gauges import DeviceGauge
from clusterctl.node.run.record.folder import RunFolder

FORMAT = 1
SAMPLES_FILE = "samples.json"
SAMPLE_ROWS = 256
# A short run is sampled often. The pause is this share of the run's age, within the bounds.
_PAUSE_SHARE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 1 / 30, 2.0, 30.0
# Of a core, for reading the log. What a flood leaves unread is left to whoever asks.
_READING_SHARE = 0.003
_CLOSING_SECONDS = 0.5
# The last of a full disk is for the verdict.
_RESERVED_BYTES = 8 * 1024 * 1024


def stored_samples(folder: RunFolder) -> series.Series | None:
    kept = read_json(folder.path / SAMPLES_FILE)
    is_ours = isinstance(kept, dict) and kept.get("format") == FORMAT
    return {"stride": kept["stride"], "rows": kept["rows"]} if is_ours else None


class MetricsWriter:
    def __init__(self, folder: RunFolder, pattern: str | None) -> None:
        self._folder = folder
        self._pattern = pattern
        self._devices = DeviceGauge()
        self._closing = threading.Event()
        self._thread = in_thread(self._run)

    def close(self) -> None:
        self._closing.set()
        self._devices.abandon()
        self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        found, samples = progress.stored(self._folder), stored_samples(self._folder) or series.empty()
        part = samples["rows"][-1]["part"] + 1 if samples["rows"] else 1
        host = gauges.HostGauge()
        began = sampled_at = time.monotonic()
        credit, saved_cursor = 0.0, None
        while not self._closing.is_set():
            self._closing.wait(min(max((sampled_at - began) * _PAUSE_SHARE, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            span, sampled_at = time.monotonic() - sampled_at, time.monotonic()
            moment, values = round(time.time(), 1), host.read()
            if not self._closing.is_set():
                values.update(gauges.of_devices(self._devices.read()["devices"]))
            series.add(samples, series.row_of(part, moment, None, values, round(span, 2)), SAMPLE_ROWS)
            self._save(SAMPLES_FILE, {"format": FORMAT, **samples})
            # The log is read in whole blocks, so one round may overdraw and the next ones sit out.
            credit = min(credit, 0) + span * _READING_SHARE
            if credit > 0:
                credit -= self._read_log(found, credit)
            if found["cursor"] != saved_cursor and self._save(progress.FILE, found):
                saved_cursor = found["cursor"]

    def _read_log(self, found: progress.Progress, cpu_seconds: float) -> float:
        """Returns how many it took."""
        before = time.thread_time()
        with contextlib.suppress(OSError):
            progress.catch_up(found, self._folder, self._pattern, cpu_seconds)
        return time.thread_time() - before

    def _save(self, name: str, content: Mapping[str, object]) -> bool:
        with contextlib.suppress(OSError):
            if shutil.disk_usage(self._folder.path).free > _RESERVED_BYTES:
                write_atomically(self._folder.path / name, json.dumps(content, separators=(",", ":")).encode())
                return True
        return False
