"""What a node's evidence means for a failure. Other runs share its kernel and disks, so it is not always ours."""

from __future__ import annotations

import re
import signal
from typing import Collection, NamedTuple, Sequence

from clusterctl.node.run.diagnosis import root_cause, signature_match
from clusterctl.node.run.diagnosis.kernel_log import Entry, OomKills
from clusterctl.node.run.diagnosis.own_gpus import PciAddress
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Signature

SHARED_MEMORY = "/dev/shm"
# A fault that the attempt outlived by more than this no longer outranks a rank's own error.
_FRESH_SECONDS = 120
_OOM_KILL = re.compile(r"Killed process (\d+) \(.*?\)(?:.*?(anon-rss:\d+kB))?")
_XID_GPU = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-f]+):([0-9a-f]+):([0-9a-f]+)", re.IGNORECASE)
_OOM_FIX = "Use less host memory (fewer data loader workers, less offloading), or raise the limit that it ran into."


class HostEvidence(NamedTuple):
    collected_at: float
    entries: list[Entry] | None  # The kernel's, since the attempt began. None if they cannot be read.
    has_our_pids: bool
    oom_kills: OomKills  # Since the attempt began.
    full_folders: list[str]
    device_faults: Sequence[str] = ()  # As the vendor's tool reports them.
    own_gpus: Collection[PciAddress] | None = None  # None if that is unknown.


def with_host_evidence(
    host: HostEvidence, node: str, own: Cause | None, signatures: Sequence[Signature]
) -> Cause | None:
    found = own and _with_oom_kill(host, node, own)
    found = _with_full_disks(host, node, found, signatures)
    foreign = [entry.text for entry in host.entries or () if _is_of_another_gpu(entry.text, host.own_gpus)]
    if foreign:
        host = host._replace(entries=[entry for entry in host.entries or () if entry.text not in foreign])
    if noted := next(signature_match.matches(signatures, "kernel", foreign), None):
        found = _with_facts(found, node, [f"on a GPU that is not this run's: {noted.line}"])
    found = _with_kernel_faults(host, node, found, signatures)
    if found and signature_match.suggests_node_fault(found, signatures):
        return _with_device_faults(host, node, found)
    return found


def _is_of_another_gpu(line: str, own_gpus: Collection[PciAddress] | None) -> bool:
    """An NVSwitch serves them all, so its SXid is everyone's."""
    gpu = _XID_GPU.search(line)
    return bool(gpu and own_gpus is not None and tuple(int(part, 16) for part in gpu.groups()) not in own_gpus)


def _with_device_faults(host: HostEvidence, node: str, own: Cause) -> Cause:
    if host.device_faults:
        return {**_with_facts(own, node, list(host.device_faults[:4])), "faults_node": True}
    log = "cannot be read" if host.entries is None else "has none"
    fix = f"If `clusterctl doctor` finds the fault, or it comes again: {own['fix']}" if own["fix"] else ""
    fact = f"not drained: its devices report no fault, and its kernel's log {log}"
    return {**_with_facts(own, node, [fact]), "fix": fix}


def _with_facts(found: Cause | None, node: str, facts: list[str]) -> Cause:
    found = found or {**causes.cause("evidence", node, facts[0]), "role": "note"}
    lines = dict.fromkeys([*(f"{node}: {fact[:300]}" for fact in facts), *found["evidence"]])
    return {**found, "evidence": list(lines)[: root_cause.MAX_EVIDENCE]}


def _with_oom_kill(host: HostEvidence, node: str, own: Cause) -> Cause:
    """Only for a process that died as the OOM killer's victims do."""
    if own["code"] not in (-signal.SIGKILL, 128 + signal.SIGKILL) and own["kind"] != "loader_killed":
        return own
    named = re.search(r"\(pid (\d+)\)", own["message"]) if own["kind"] == "loader_killed" else None
    # A shell that reports 137 is not the victim itself.
    pid = own["pid"] if own["code"] == -signal.SIGKILL else int(named[1]) if named and own["pid"] else None
    kills = [(entry, match) for entry in host.entries or () if (match := _OOM_KILL.search(entry.text))]
    on_node, in_cgroup = host.oom_kills
    is_sure = bool(pid) and host.has_our_pids and host.entries is not None
    if is_sure:
        facts = [_describe_kill(match) for _, match in kills if int(match[1]) == pid]
    elif in_cgroup == 0 and own["pid"]:
        facts = []
    elif host.entries is not None:
        facts = [_describe_kill(match) for entry, match in kills if host.collected_at - entry.stamp < _FRESH_SECONDS]
    elif in_cgroup or on_node:
        where = "in the run's cgroup" if in_cgroup else "on the node"
        facts = [f"OOM kills {where} during this attempt: {in_cgroup or on_node} (the kernel's log cannot be read)"]
    else:
        facts = []
    if not facts:
        return own
    return {
        **_with_facts(own, node, facts[-1:]),
        "kind": "host_oom",
        "role": "root",
        "message": f"{own['message']}: {'' if is_sure else 'probably '}out of host memory",
        "fix": _OOM_FIX,
        "restartable": not is_sure,
        "fingerprint": "host_oom",
    }


def _describe_kill(kill: re.Match[str]) -> str:
    return f"the OOM killer ended process {kill[1]}" + (f" ({kill[2]})" if kill[2] else "")


def _with_full_disks(host: HostEvidence, node: str, own: Cause | None, signatures: Sequence[Signature]) -> Cause | None:
    if not host.full_folders:
        return own
    found = _with_facts(own, node, [f"the filesystem of {folder} is full" for folder in host.full_folders])
    # Neither of these says that it ran out of room.
    if found["code"] == -signal.SIGBUS and SHARED_MEMORY in host.full_folders:
        name = "shm_full"
    elif found["kind"] == "checkpoint_write" and host.full_folders != [SHARED_MEMORY]:
        name = "disk_full"
    else:
        return found
    return next((signature_match.classified(found, each) for each in signatures if each["name"] == name), found)


def _with_kernel_faults(
    host: HostEvidence, node: str, own: Cause | None, signatures: Sequence[Signature]
) -> Cause | None:
    entries = host.entries or []
    fitting = list(signature_match.matches(signatures, "kernel", [entry.text for entry in entries]))
    if not fitting:
        return own
    facts = list(dict.fromkeys(match.line for match in fitting))[:4]
    signature, line = fitting[0].signature, fitting[0].line
    if signature["role"] == "note":
        return _with_facts(own, node, facts)
    fresh = [entry.text for entry in entries if host.collected_at - entry.stamp < _FRESH_SECONDS]
    is_fresh = any(signature_match.matches([signature], "kernel", fresh))
    if not is_fresh and not signature["faults_node"]:
        return _with_facts(own, node, facts)
    if own and own["role"] not in ("echo", "note") and (is_fresh or own["role"] in ("hardware", "wrapper")):
        fault = signature_match.classified(_with_facts(own, node, facts), signature)
    else:
        logged = causes.cause("", node, f"the kernel logged: {line}")
        fault = signature_match.classified(_with_facts(logged, node, facts), signature)
        fault["role"] = fault["role"] if is_fresh else "suspect"
        fault = root_cause.merged(own, fault)
    if fault["kind"] == signature["name"]:
        fault["fingerprint"] = root_cause.fingerprint(signature["name"], node)
    return fault
