"""Gathering a node's evidence after a failure, away from the supervisor's loop."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from typing import Callable, Sequence

from clusterctl.node.deadlines import in_thread
from clusterctl.node.run.diagnosis import kernel_log, own_gpus, signature_match
from clusterctl.node.run.diagnosis.host_faults import SHARED_MEMORY, HostEvidence, with_host_evidence
from clusterctl.node.run.diagnosis.kernel_log import Entry
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Signature

COLLECT_SECONDS = 0.8
# The vendor's tool is slower. It is asked only about a fault that a rank has named.
_DEVICE_SECONDS = 1.8
_FULL_BYTES = 1024 * 1024
_ALWAYS_KEPT = re.compile(r"NVRM: Xid|\bSXid \(|Killed process")
_KEPT_ENTRIES = 200


class EvidenceCollector:
    """Each source has a thread of its own, so that a hung mount costs only its own part of the answer."""

    def __init__(
        self, folders: Sequence[str], signatures: Sequence[Signature] = (), devices: Sequence[str] = ()
    ) -> None:
        """`devices` are those that the run has leased, if it has."""
        self._devices = devices
        self._own_gpus: list[own_gpus.PciAddress] | None = None
        self._folders = list(dict.fromkeys([*folders, "/tmp", SHARED_MEMORY]))
        self._signatures = signatures
        self._began = self._log_ended = time.monotonic()
        self._kills_before = kernel_log.oom_kills()
        self._kills = self._kills_before
        self._has_our_pids = kernel_log.has_our_pids()
        self._entries: list[Entry] | None = None
        self._full: dict[int, str] = {}  # A folder on each filesystem that is full.
        self._threads: list[threading.Thread] = []
        self._device_threads: list[threading.Thread] = []
        self._device_faults: list[str] = []
        self._collected_at: float | None = None
        self._subject: tuple[int | None, str] | None = None
        self._cached: tuple[tuple[str, Cause | None, int], Cause | None] | None = None
        self._marking = in_thread(self._mark_end_of_log)
        self._locating = in_thread(self._locate_gpus)

    def _locate_gpus(self) -> None:
        """Now, since a GPU that has failed is no longer listed."""
        self._own_gpus = own_gpus.addresses(self._devices)

    def _mark_end_of_log(self) -> None:
        """After months the log's clock is minutes from ours, so only its own stamps tell what is new."""
        stamps = [entry.stamp for entry in kernel_log.read() or ()]
        now = time.monotonic()
        self._log_ended = max((stamp for stamp in stamps if not self._began <= stamp <= now), default=self._began)

    def collect(self, about: Cause | None = None) -> None:
        """Once for each culprit: a bystander's exit can have us look before there is anything to see."""
        subject = about and (about["rank"], about["kind"])
        if self._collected_at is None or subject != self._subject:
            self._collected_at, self._subject, self._cached = time.monotonic(), subject, None
            self._threads = [in_thread(self._read_kernel), *(in_thread(self._check_disk, at) for at in self._folders)]
            if signature_match.suggests_node_fault(about, self._signatures):
                from clusterctl.node.device_health import fault_probes  # Other runs are spared its imports.

                probes = fault_probes(_DEVICE_SECONDS, self._devices)
                self._device_threads = [in_thread(self._read_devices, each) for each in probes]

    def _read_devices(self, probe: Callable[[], list[str]]) -> None:
        self._device_faults.extend(probe())

    def _read_kernel(self) -> None:
        self._kills = kernel_log.oom_kills()
        entries = kernel_log.read()
        self._marking.join(COLLECT_SECONDS / 4)
        if entries is not None:
            new = [entry for entry in entries if entry.stamp > self._log_ended]
            # A dying GPU floods the log, and its first lines are the ones that tell.
            notable = [entry for entry in new if _ALWAYS_KEPT.search(entry.text)]
            self._entries = sorted({*notable[:_KEPT_ENTRIES], *notable[-_KEPT_ENTRIES:], *new[-_KEPT_ENTRIES:]})

    def _check_disk(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            disk = os.statvfs(folder)
            has_no_space = disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL_BYTES
            if has_no_space or (disk.f_files and not disk.f_favail):
                device = os.stat(folder).st_dev
                self._full[device] = min(folder, self._full.get(device, folder), key=self._folders.index)

    def _has_waited(self, threads: list[threading.Thread], seconds: float) -> bool:
        if self._collected_at is None:
            return False
        return time.monotonic() - self._collected_at > seconds or not any(each.is_alive() for each in threads)

    @property
    def is_done(self) -> bool:
        has_devices = self._has_waited(self._device_threads, _DEVICE_SECONDS)
        return has_devices and self._has_waited(self._threads, COLLECT_SECONDS)

    def apply_to(self, node: str, own: Cause | None) -> Cause | None:
        """Gives `own` unchanged until the evidence is in. The vendor's tool is not waited for: a dead GPU hangs it."""
        if self._collected_at is None or not self._has_waited(self._threads, COLLECT_SECONDS):
            return own
        key = (node, own, len(device_faults := sorted(set(self._device_faults))))
        if not self._cached or self._cached[0] != key:
            on_node, in_cgroup = (
                None if before is None or now is None else now - before
                for before, now in zip(self._kills_before, self._kills)
            )
            host = HostEvidence(
                self._collected_at,
                self._entries,
                self._has_our_pids,
                kernel_log.OomKills(on_node, in_cgroup),
                sorted(self._full.copy().values()),
                device_faults,
                self._own_gpus,
            )
            self._cached = key, with_host_evidence(host, node, own, self._signatures)
        return self._cached[1]
