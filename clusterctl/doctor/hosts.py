"""Judging what the nodes say of their clocks, disks, limits and leftovers. Nothing here does I/O."""

import shlex
import statistics
from collections.abc import Iterator, Mapping

from clusterctl.doctor.findings import CheckResult, Verdict, answers, fail, fail_if, judge_probe, ok, unchecked, warn
from clusterctl.node.doctor.login import Logind, Memlock
from clusterctl.node.doctor.probe_runner import Facts
from clusterctl.node.doctor.storage import Disk, Space
from clusterctl.node.run.record import drains
from clusterctl.node.statedir import LEAST_FREE
from clusterctl.units import counted, format_duration, format_size

MAX_SKEW_SECONDS = 1.0
_MIB, _GIB = 1024**2, 1024**3
_NO_ROOM, _LITTLE_ROOM = LEAST_FREE, 2 * _GIB
_NO_INODES, _FEW_INODES = 100, 10_000
# Docker's default of 64 MiB is known to be too little for NCCL.
_NO_SHM, _TOO_LITTLE_SHM_FOR_NCCL, _LITTLE_SHM = _MIB, 128 * _MIB, _GIB
_BASE = "Run 'clusterctl bootstrap --tags base'."


def quick_check(facts: Mapping[str, Facts], needs_shm: Mapping[str, bool]) -> Iterator[CheckResult]:
    yield from judge_probe("disk", "disks", facts, lambda _, disks: _disks(disks))
    yield from judge_probe("shm", "shm", facts, lambda node, space: [shared_memory(space, needs_shm.get(node, False))])
    yield from judge_probe("logind", "logind", facts, lambda _, settings: _logind(settings))
    yield from judge_probe("leftovers", "leftovers", facts, lambda _, left: _leftovers(left))
    yield from judge_probe("jit_locks", "locks", facts, lambda _, locks: _locks(locks))


def check(facts: Mapping[str, Facts], has_rdma: Mapping[str, bool]) -> Iterator[CheckResult]:
    yield from judge_probe("mounts", "mounts", facts, lambda _, mounts: _mounts(mounts))
    yield from judge_probe("memlock", "memlock", facts, lambda node, limit: [memlock(limit, has_rdma[node], _BASE)])
    yield from judge_probe("boot_hook", "boot_hook", facts, lambda _, found: [_boot_hook(found)])
    for node, note in drains.newest(answers("drains", facts).values()).items():
        if note["reason"] and node in facts:
            yield "drained", node, warn(f"is drained: {note['reason']}", "Once it is mended: clusterctl undrain NODE")


def clocks(offsets: Mapping[str, tuple[float, float]]) -> Iterator[CheckResult]:
    """Each node's clock is ahead of ours by something between its two figures."""
    middles = sorted((low + high) / 2 for low, high in offsets.values())
    # Of two that differ, the one further from this machine is taken to be wrong.
    usual = min(statistics.median_low(middles), statistics.median_high(middles), key=abs)
    doubt = min(high - low for low, high in offsets.values()) / 2
    for node, (low, high) in offsets.items():
        if max(low - usual, usual - high) - doubt > MAX_SKEW_SECONDS:
            skew = (low + high) / 2 - usual
            message = f"is {format_duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} the other nodes"
            yield "clock", node, warn(f"{message}, so its log lines sort wrongly", f"Start a time service. {_BASE}")
        elif high - low > 10 * MAX_SKEW_SECONDS:
            yield "clock", node, unchecked("it answered too slowly to compare its clock")
        else:
            yield "clock", node, ok("agrees with the other nodes")


def _disks(disks: Mapping[str, Disk]) -> Iterator[Verdict]:
    for role, disk in disks.items():
        path, space = disk["path"], disk["space"]["value"]
        elsewhere = "" if role == "state" else f", or set another '{role}'"
        if disk["space"]["problem"]:
            yield fail(f"{path}: {disk['space']['problem']}", f"Mend its mount{elsewhere}.")
        elif not space["is_writable"]:
            yield fail(f"this login may not write in {path}", f"Change its owner{elsewhere}.")
        elif space["free"] < _LITTLE_ROOM:
            message = f"only {format_size(space['free'])} is free for {path}"
            yield fail_if(space["free"] < _NO_ROOM, message, f"Make room, as with 'clusterctl clean'{elsewhere}.")
        elif space["inodes"] is not None and space["inodes"] < _FEW_INODES:
            message = f"only {counted(space['inodes'], 'inode')} left for {path}"
            yield fail_if(space["inodes"] < _NO_INODES, message, f"Remove small files there{elsewhere}.")
        else:
            yield ok("has room and inodes for runs")


def shared_memory(space: Space, is_for_nccl: bool) -> Verdict:
    if space["free"] >= _LITTLE_SHM:
        return ok("/dev/shm has room")
    fix = (
        "Remove what is stale there, or enlarge it: sudo mount -o remount,size=50% /dev/shm. In Docker, use --ipc=host."
    )
    is_fatal = space["free"] < (_TOO_LITTLE_SHM_FOR_NCCL if is_for_nccl else _NO_SHM)
    return fail_if(is_fatal, f"/dev/shm has {format_size(space['free'])} free of {format_size(space['size'])}", fix)


def memlock(memlock: Memlock, has_rdma: bool, fix: str) -> Verdict:
    if (limit := memlock["limit"]) is None:
        return ok("locked memory is unlimited")
    if has_rdma:
        return fail_if(limit < _GIB, f"only {format_size(limit)} can be locked, and RDMA locks its buffers", fix)
    return ok("locked memory is limited, which matters only with RDMA")


def _logind(settings: Logind) -> Iterator[Verdict]:
    if settings["kills_processes"]:
        yield fail("logind would kill a run when launch disconnects (KillUserProcesses)", _BASE)
    if settings["removes_ipc"]:
        yield warn("logind may delete a run's shared memory at a logout (RemoveIPC)", _BASE)
    yield ok("lets runs outlive the login")


def _boot_hook(found: Mapping[str, str]) -> Verdict:
    if "problem" in found:
        return warn(f"would not rejoin a run after a reboot: {found['problem']}", found["fix"])
    return ok("can rejoin a run after a reboot")


def _leftovers(left: Mapping[str, list[int]]) -> Iterator[Verdict]:
    for run, pids in left.items():
        yield warn(f"{run} has ended, and left {len(pids)} of its processes", f"Run 'clusterctl stop {run}'.")
    yield ok("earlier runs have left no process")


def _locks(ages: Mapping[str, float]) -> Iterator[Verdict]:
    for lock in ages:
        message = f"a killed build left {lock}, and whatever loads that extension will wait for ever"
        yield fail(message, f"Remove it there: rm {shlex.quote(lock)}")
    yield ok("no extension's build lock is stale")


def _mounts(problems: Mapping[str, str]) -> Iterator[Verdict]:
    for path, problem in problems.items():
        fix = f"Check its server, or unmount it: sudo umount -l {shlex.quote(path)}"
        yield warn(f"the mount {path}: {problem}", fix) if problem else ok("the network mounts answer")
