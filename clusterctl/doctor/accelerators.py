"""Judging the nodes' accelerators. Nothing here does I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clusterctl import nodeset
from clusterctl.doctor.findings import (
    CheckResult,
    Verdict,
    answers,
    fail,
    fail_if,
    judge_probe,
    ok,
    outliers,
    unchecked,
    warn,
)
from clusterctl.node.accelerators import MIG_MODE
from clusterctl.node.device_health import Memory, memory_fault, unready_in
from clusterctl.node.doctor.devices import Fabric, Holder, Imex
from clusterctl.node.doctor.probe_runner import Facts
from clusterctl.node.run.diagnosis.signature_match import matches
from clusterctl.units import counted, format_duration

# NVML's reasons that mean a fault. Idleness and the power cap slow a healthy GPU too.
_THROTTLES = {0x08: "a hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "its power brake"}
_RECENT_SECONDS = 24 * 3600
_PERSIST = "sudo systemctl enable --now nvidia-persistenced"
_HIDDEN = unchecked("the host's processes are hidden", "Use 'doctor JOB --deep', which starts CUDA and NCCL.")


def check(facts: Mapping[str, Facts], slots: Mapping[str, int | None]) -> Iterator[CheckResult]:
    yield from _counts(facts, slots)
    drivers = outliers(answers("driver", facts))
    yield from judge_probe("driver", "driver", facts, lambda node, version: [_driver(version, drivers.get(node))])
    yield from judge_probe("fabric_manager", "fabric", facts, lambda _, fabric: [_fabric(fabric)])
    yield from _imex(facts)
    yield from judge_probe("persistence", "persistence", facts, lambda _, is_on: [_persistence(is_on)])
    yield from judge_probe("ecc", "memory", facts, lambda _, memory: _memory(memory))
    yield from judge_probe("xid", "xids", facts, lambda _, xids: _xids(xids))
    yield from judge_probe("throttling", "throttling", facts, lambda _, masks: _throttling(masks))
    yield from judge_probe("health", "health", facts, lambda _, chips: _health(chips))
    yield from foreign_processes(facts)


def _counts(facts: Mapping[str, Facts], slots: Mapping[str, int | None]) -> Iterator[CheckResult]:
    listed: dict[str, Any] = answers("accelerators", facts)
    odd = outliers({node: len(each["ids"]) for node, each in listed.items() if not slots[node]})
    for node, known in facts.items():
        if node in listed:
            yield "accelerators", node, _count(listed[node], slots[node], odd.get(node))
        elif problem := "accelerators" in known and known["accelerators"]["problem"]:
            fix = known["accelerators"]["fix"] or "Reboot it."
            if "mismatch" in problem:
                fix = "The driver was upgraded under its loaded module. Reboot the node."
            elif problem.startswith("nvidia-smi did not answer"):
                fix = f"If 'nvidia-smi' there is only slow, keep the GPUs awake: {_PERSIST}. If it hangs, reboot."
            yield "accelerators", node, fail_if(not (MIG_MODE in problem and slots[node]), problem, fix)


def _count(listed: Any, slots: int | None, others: str | None) -> Verdict:
    count, on_the_bus = len(listed["ids"]), listed["on_the_bus"]
    has = f"has {counted(count, listed['kind'] + ' device')}" if count else "has no accelerator"
    if count and slots and count < slots:
        return fail(f"{has}, and {slots} slots", "Reboot it to bring back a lost one, or lower its 'slots'.")
    if count < on_the_bus:
        fix = "Reboot it." if count else "Install the driver: clusterctl bootstrap --tags nvidia_driver"
        return warn(f"{has} that works, and {on_the_bus} on its PCI bus", fix)
    if others:
        return warn(f"{has}, against {others}", "If none is lost, give it 'slots' in the inventory.")
    return ok(has)


def _driver(version: str, others: str | None) -> Verdict:
    if others:
        return warn(f"has version {version}, against {others}", "Install one version on all nodes.")
    return ok(f"has version {version}, in the kernel and the library")


def _fabric(fabric: Fabric) -> Verdict:
    unready = unready_in(fabric["states"])
    fix = "Install Fabric Manager of the driver's exact version, and: sudo systemctl restart nvidia-fabricmanager"
    if unready:
        return fail(f"the NVSwitch fabric is not ready for GPU {','.join(unready)}, so CUDA cannot start", fix)
    if fabric["states"] or fabric["manager_runs"]:
        return ok("the NVSwitch fabric is up")
    if fabric["manager_runs"] is None:
        return _HIDDEN
    return fail("it has NVSwitches, and Fabric Manager is not running, so CUDA cannot start", fix)


def _imex(facts: Mapping[str, Facts]) -> Iterator[CheckResult]:
    domains = [each["domain"] for each in answers("imex", facts).values()]

    def judge(_: str, imex: Imex) -> Iterator[Verdict]:
        if domains.count(imex["domain"]) < 2:
            return
        problem = "NVLink joins it to other nodes, and NCCL cannot start"
        otherwise = "To do without NVLink between nodes, set NCCL_MNNVL_ENABLE=0."
        if not imex["has_channel"]:
            fix = "Load the module nvidia with NVreg_CreateImexChannel0=1."
            yield fail(f"{problem}: this login has no IMEX channel", f"{fix} {otherwise}")
        if imex["service_runs"] is False:
            fix = "List the nodes in /etc/nvidia-imex/nodes_config.cfg, and start the service nvidia-imex."
            yield fail(f"{problem}: nvidia-imex is not running", f"{fix} {otherwise}")
        yield _HIDDEN if imex["service_runs"] is None else ok("nvidia-imex runs, and this login has a channel")

    return judge_probe("imex", "imex", facts, judge)


def _persistence(is_on: bool) -> Verdict:
    if is_on:
        return ok("the GPUs stay initialised between jobs")
    return warn("persistence mode is off, so nvidia-smi and each launch are slow to start", f"Turn it on: {_PERSIST}")


def _memory(devices: Mapping[str, Memory]) -> Iterator[Verdict]:
    for device, memory in devices.items():
        if (fault := memory_fault(device, memory)) and memory["remap_failed"]:
            yield fail(fault, "Drain the node, and have the device replaced.")
        elif fault:
            yield fail(fault, "Reset the device or reboot the node, which retires that memory.")
        else:
            yield ok("has no ECC" if memory["uncorrected"] is None else "has had no uncorrected memory error")


def _xids(xids: Sequence[tuple[float, str]]) -> Iterator[Verdict]:
    yield ok("the kernel has logged none")  # Folding drops this where there is anything else.
    if not xids:
        return
    from clusterctl.runs.job.signatures import built_in_signatures  # Slow to import, and seldom needed.

    signatures, newest = built_in_signatures(), {}
    for age, line in xids:
        if match := next(matches(signatures, "kernel", [line]), None):
            code = re.search(r"(S?Xid) \S+ (\d+)", line)
            newest[" ".join(code.groups()) if code else line] = age, match.signature
    for name, (age, signature) in newest.items():
        fix = signature["fix"] or "It is most often a program's own fault. If it comes with every job, test the GPU."
        is_fatal = signature["faults_node"] and age < _RECENT_SECONDS
        yield fail_if(is_fatal, f"the kernel logged {name} {format_duration(age)} ago", fix)


def _throttling(masks: Mapping[str, int]) -> Iterator[Verdict]:
    for gpu, mask in masks.items():
        if reasons := dict.fromkeys(reason for bit, reason in _THROTTLES.items() if mask & bit):
            yield warn(f"GPU {gpu} is slowed by {' and '.join(reasons)}", "Check its cooling and its power supply.")
    yield ok("no GPU is slowed by heat or a fault")


def _health(chips: Sequence[tuple[str, str]]) -> Iterator[Verdict]:
    for card, state in chips:
        fix = f"See why: npu-smi info -t health -i {card} -c 0"
        yield ok("all cards are OK") if state == "OK" else fail_if(state != "Warning", f"card {card}: {state}", fix)


def foreign_processes(facts: Mapping[str, Facts]) -> Iterator[CheckResult]:
    def judge(_: str, holders: Sequence[Holder]) -> Iterator[Verdict]:
        devices: dict[str, list[str]] = {}
        for holder in (each for each in holders if not each["run"]):
            devices.setdefault(f"{holder['name'] or 'a process'} (pid {holder['pid']})", []).append(holder["device"])
        for who, held in devices.items():
            fix = "It holds no lease, so a run may be given that device. End it, or drain the node."
            yield warn(f"{who} is using device {nodeset.fold(held)} outside any run", fix)
        yield ok("nothing but runs is using the devices")

    return judge_probe("foreign_processes", "holders", facts, judge)
