"""The launch's checks of one node, made again from its record after a reboot or a loss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import signal
from pathlib import Path
from typing import Iterator, TypedDict

from clusterctl.node import blobs, device_health, network, processes
from clusterctl.node.accelerators import find_accelerators
from clusterctl.node.deadlines import in_thread, wait_until
from clusterctl.node.files import read_json, write_json
from clusterctl.node.mount_table import current_mounts, mount_of
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.control import preflight
from clusterctl.node.run.model.plan import ContainerPlan, NodePlan, NodeTemplate
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.planning.node_plan import worker_plan
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.slots.visible_devices import wants_cpu
from clusterctl.node.run.workers import containers

_BASELINE_FILE = "baseline.json"
TRY_SECONDS = 120.0
PAUSE_SECONDS = 10.0
_POLL_SECONDS = 0.1
_DEVICE_SECONDS = 30.0
_LOOKING_SECONDS = 2.0
_NO_ROOM = 16 * 1024**2
_EMPTY = hashlib.sha256().hexdigest()


class Baseline(TypedDict):
    """What the launch found here, and the record does not otherwise tell."""

    needs: preflight.Needs
    mounts: dict[str, str]  # For each path that the job names, where its filesystem is mounted.
    has_address: bool  # Behind NAT, no interface has the node's address.


def keep_baseline(folder: RunFolder, spec: Spec, needs: preflight.Needs) -> None:
    mounts: dict[str, str] = {}

    def look() -> None:
        table = current_mounts()
        for path in _named_paths(spec):
            if (mount := mount_of(os.path.realpath(path), table)) and mount.path != "/" and mount.kind != "tmpfs":
                mounts[path] = mount.path

    in_thread(look).join(_LOOKING_SECONDS)  # A dead mount must not hold up the launch.
    has_address = spec["plan"]["address"] in network.interfaces_by_address()
    baseline: Baseline = {"needs": needs, "mounts": dict(mounts), "has_address": has_address}
    write_json(folder.path / _BASELINE_FILE, baseline)


def _named_paths(spec: Spec) -> Iterator[str]:
    plan = _plan_as_worker(spec)
    yield plan["workdir"]
    if spec["checkpoints"]:
        yield spec["checkpoints"]["folder"]
    if container := plan["container"]:
        yield from (mount["source"] for mount in container["mounts"])
    else:
        words = [*plan["command"], *(value for value in plan["env"].values() if isinstance(value, str))]
        yield from (path for word in words for path in re.findall(r"(?:^|[=:,\s])(/[^/=:,\s][^=:,\s]*)", word))


def _plan_as_worker(spec: Spec) -> NodePlan:
    """A spare's is what it would run in the last worker's place."""
    node, workers, template = spec["plan"]["node"], spec["workers"], spec["node_template"]
    assert template
    return worker_plan(template, workers if node in workers else [*workers[:-1], node], spec["compute_nodes"])


def main(path: Path) -> None:
    folder = RunFolder(path)
    daemon.detach(folder, "recheck")
    folder.recheck_file.unlink(missing_ok=True)
    daemon.announce(os.getpid())
    processes.adopt_orphans()
    # A launch may have swept the run while it had no supervisor. Its next ranks can become orphans too.
    folder.swept_file.unlink(missing_ok=True)
    while folder.is_alive("supervisor"):
        problem = _try_in_time(folder)
        with contextlib.suppress(OSError):  # A full disk is a reason to try again.
            write_json(folder.recheck_file, {"problem": problem})
            if not problem:
                return
        wait_until(lambda: not folder.is_alive("supervisor"), PAUSE_SECONDS, _POLL_SECONDS)


def _try_in_time(folder: RunFolder) -> str | None:
    """In a child, since nothing interrupts a call into a dead mount or driver."""
    read_end, write_end = os.pipe()
    if not (child := os.fork()):
        try:
            os.closerange(3, write_end)  # The role's lock must not stay with a child that is stuck.
            os.write(write_end, f"{_problem(folder) or ''}\n".encode(errors="replace")[-4096:])
        finally:
            os._exit(0)
    os.close(write_end)
    os.set_blocking(read_end, False)

    def is_over() -> bool:
        return child in dict(processes.reap()) or not folder.is_alive("supervisor")

    is_in_time = wait_until(is_over, TRY_SECONDS, _POLL_SECONDS)
    processes.send_signal(processes.descendants([os.getpid()], processes.living()), signal.SIGKILL)
    with open(read_end, "rb", buffering=0) as pipe:
        answer = pipe.read(4096)
    if answer:
        return answer.decode(errors="replace").strip() or None
    return "its checks were interrupted" if is_in_time else f"its checks did not end within {TRY_SECONDS:g} s"


def _problem(folder: RunFolder) -> str | None:
    try:
        spec = folder.launched_spec()
        if template := spec["node_template"]:
            _check(folder, spec, template)
    except (Refusal, OSError) as error:
        return problem_of(error)
    return None


def _check(folder: RunFolder, spec: Spec, template: NodeTemplate) -> None:
    baseline: Baseline | None = read_json(folder.path / _BASELINE_FILE)
    if not baseline:
        raise Refusal(f"its {_BASELINE_FILE} is missing or damaged")
    plan = _plan_as_worker(spec)
    if baseline["has_address"] and plan["address"] not in network.interfaces_by_address():
        raise Refusal(f"no interface has its address {plan['address']}")
    _check_mounts(baseline["mounts"])
    preflight.require_workdir(plan["workdir"])
    for path in (folder.path, plan["workdir"]):
        if os.access(path, os.W_OK) and shutil.disk_usage(path).free < _NO_ROOM:
            raise Refusal(f"there is no room for {path}")
    if spec["owns_workdir"]:
        _check_code(folder, plan["workdir"])
    if template["accelerator"] != "cpu" and not wants_cpu(plan["env"]):
        _check_devices(template["lease"]["devices"] if template["lease"] else [])
    if container := plan["container"]:
        _check_engine(container)
    preflight.check(spec["id"], plan, baseline["needs"])


def _check_mounts(mounts: dict[str, str]) -> None:
    """A job that found an empty folder in place of its checkpoints would start from nothing."""
    for path, mount_point in mounts.items():
        os.path.exists(f"{mount_point}/.")  # Which has an automounter mount it.
        if not any(mount.path == mount_point and mount.kind != "autofs" for mount in current_mounts()):
            raise Refusal(f"{mount_point} is not mounted, and the job uses {path}")


def _check_code(folder: RunFolder, workdir: str) -> None:
    """A power cut just after the launch leaves empty files, and an empty script succeeds."""
    for entry in (read_json(folder.origin_file) or {}).get("code", []):
        path = Path(workdir, entry["path"])
        has_text = blobs.is_source(entry["path"]) and entry.get("digest", _EMPTY) != _EMPTY
        if has_text and path.is_file() and not path.stat().st_size:
            raise Refusal(f"{path} has lost its content")


def _check_devices(devices: list[str]) -> None:
    """All that the node had, since the others' numbers change when one is missing."""
    found = find_accelerators(despite_faults=not devices)["ids"]
    if set(devices) - set(found):
        raise Refusal(f"it has {len(found)} of the {len(devices)} devices that it had at the launch")
    for probe in device_health.fault_probes(_DEVICE_SECONDS):
        for fault in probe():
            raise Refusal(fault)


def _check_engine(container: ContainerPlan) -> None:
    """Asked first, since an engine that is told to run an image that it lacks would try to pull it."""
    found = containers.ask_engine([container["program"], "image", "inspect", container["image"]])
    if found.status:
        raise Refusal(f"{container['program']} cannot find the run's image: {found.err.strip()[-300:]}")
    if left := containers.remove(container):
        raise Refusal(f"containers of an earlier attempt are left: {', '.join(left)}")
