"""What the controller does to a run on one node: start it, ask it to stop, and remove it."""

from __future__ import annotations

import atexit
import contextlib
import re
import signal
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from clusterctl.node import blobs, network, processes, tls
from clusterctl.node.deadlines import wait_until
from clusterctl.node.files import read_json, remove_tree, size_of_tree, temporary_beside, write_json
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.control import preflight, recheck
from clusterctl.node.run.model.spec import Spec, marks_of
from clusterctl.node.run.model.status import NodeStatus
from clusterctl.node.run.record import boot_hook, daemon, login_state, succession
from clusterctl.node.run.record.folder import RunFolder, run_paths
from clusterctl.node.run.rpc import peer_server
from clusterctl.node.run.slots import reservations
from clusterctl.node.run.slots.assignment import assignment_of
from clusterctl.node.run.workers import containers

if TYPE_CHECKING:
    from clusterctl.node.tls import Credentials

_KILL_SECONDS = 5.0
# The most that a healthy supervisor needs beyond the grace.
_SUPERVISOR_SECONDS = 45.0

# By run, the key in each boot hook that this agent has installed, until a supervisor is there to remove it.
_unowned_hooks: dict[str, Credentials] = {}


@atexit.register
def _remove_unowned_hooks() -> None:
    """The controller has gone in the middle of a launch."""
    for run_id, credentials in _unowned_hooks.items():
        if (hook := boot_hook.read(folder := RunFolder.of(run_id))) and hook["credentials"] == credentials:
            boot_hook.remove(folder)


def start_coordinator(run_id: str, credentials: Credentials, notify_secrets: dict[str, str]) -> int:
    """Returns its port."""
    startup = {"credentials": credentials, "notify_secrets": notify_secrets}
    return int(daemon.spawn(RunFolder.of(run_id), "coordinator", startup))


def prepare_rejoining(
    run_id: str, credentials: Credentials, needs: preflight.Needs | None, secrets: dict[str, str]
) -> list[str] | None:
    """Gives the problem and its fix, if the run would not come back after a reboot. No secret is stored."""
    folder = RunFolder.of(run_id)
    if needs:
        recheck.keep_baseline(folder, folder.launched_spec(), needs)
    _unowned_hooks[run_id] = credentials
    try:
        boot_hook.install(folder, credentials, login_state.capture(secrets))
    except Refusal as refusal:
        return [refusal.problem, refusal.fix]
    return None


def start_supervisor(
    run_id: str,
    credentials: Credentials,
    coordinator_port: int,
    secrets: dict[str, str],
    notify_secrets: dict[str, str],
) -> None:
    startup = {"credentials": credentials, "coordinator_port": coordinator_port, "secrets": secrets}
    folder = RunFolder.of(run_id)
    with contextlib.ExitStack() as until_started:
        if assignment_of(folder.launched_spec()["node_template"]):
            until_started.callback(reservations.hand_over(run_id).close)
        daemon.spawn(folder, "supervisor", {**startup, "notify_secrets": notify_secrets})
    _unowned_hooks.pop(run_id, None)


def start_queue_agent(
    run_id: str,
    credentials: Credentials,
    admission_controller_port: int | None,
    ticket: int,
    secrets: dict[str, str],
    notify_secrets: dict[str, str],
) -> int | None:
    """A supervisor that first waits for slots. With no port given it also controls admission, and returns its own."""
    startup = {"credentials": credentials, "secrets": secrets, "notify_secrets": notify_secrets}
    queueing = {"admission_controller_port": admission_controller_port, "ticket": ticket}
    port: int | None = daemon.spawn(RunFolder.of(run_id), "supervisor", {**startup, **queueing})
    _unowned_hooks.pop(run_id, None)
    return port


def give_secrets(run_id: str, secrets: dict[str, str], notify_secrets: dict[str, str]) -> None:
    """To a queue agent that has lost them in a reboot."""
    folder = RunFolder.of(run_id)
    hook, status = boot_hook.read(folder), folder.status()
    if hook and status and folder.is_alive("supervisor"):
        address = folder.launched_spec()["plan"]["address"]
        host = address if address in network.interfaces_by_address() else "localhost"
        message = {"kind": "take_secrets", "secrets": secrets, "notify_secrets": notify_secrets}
        context = tls.context_for(hook["credentials"], folder.path, server=False)
        peer_server.ask((host, status["report"]["peer_port"]), context, message, tls.HANDSHAKE_SECONDS)


class Launch(TypedDict):
    """What tells one launch or restart of a run from another."""

    first_attempt: int
    launched: float | None


def latest_launch(run_id: str) -> Launch:
    spec = RunFolder.of(run_id).find_spec()
    return {"first_attempt": spec["first_attempt"] if spec else 1, "launched": spec["launched"] if spec else None}


def request_stop(run_id: str, grace: float | None, is_restart: bool = False) -> None:
    folder = RunFolder.of(run_id)
    if folder.spec_file.exists():
        try:
            write_json(folder.stop_file, {"grace": grace, "is_restart": is_restart})
        except OSError:
            folder.stop_file.touch()


def is_uploading(status: NodeStatus | None) -> bool:
    """Whether the ranks have ended, and the run waits for its last checkpoint to be uploaded."""
    return bool(status and status["upload"] and status["upload"]["is_last_awaited"])


def upload_seconds(spec: Spec) -> float:
    """A bound for that wait: the checkpoint that was under way and the last, in two rounds each."""
    upload = spec["checkpoints"] and spec["checkpoints"]["upload"]
    return 4 * upload["timeout"] + _SUPERVISOR_SECONDS if upload else 0


def await_stop(run_id: str) -> None:
    """Return when nothing of the run is left here, ending what a dead or stuck supervisor could not."""
    folder = RunFolder.of(run_id)
    if not folder.spec_file.exists():
        return
    boot_hook.remove(folder)
    spec = folder.spec()
    grace = folder.requested_grace(spec["stop_grace"]) or 0
    saving = spec["save_time"] if grace and spec["save_signal"] else 0
    supervisor_left = wait_until(lambda: not folder.is_alive("supervisor"), grace + saving + _SUPERVISOR_SECONDS)
    if not supervisor_left and is_uploading(folder.status()) and not folder.is_stop_immediate():
        supervisor_left = wait_until(lambda: not folder.is_alive("supervisor"), upload_seconds(spec))
    marks = marks_of(spec)
    processes.send_signal(processes.marked(marks), signal.SIGTERM)
    wait_until(lambda: not processes.marked(marks), grace if supervisor_left else 0)
    # A coordinator still waits for silent nodes. They have been asked to stop directly, or cannot be reached.
    wait_until(lambda: not folder.is_alive("coordinator"), 1)

    def kill_what_is_left() -> set[int]:
        left = processes.marked(marks) | folder.living_daemons()
        processes.send_signal(left, signal.SIGKILL)
        return left

    if not wait_until(lambda: not kill_what_is_left(), _KILL_SECONDS):
        pids = ", ".join(map(str, sorted(kill_what_is_left())))
        fix = "They are stuck in a driver or a mount. The node may need a reboot."
        raise Refusal(f"processes of the run survive SIGKILL: {pids}", fix)
    # They end by themselves, once they see that the hook and the supervisor have gone.
    wait_until(lambda: not any(map(folder.is_alive, ("boot", "recheck"))), _KILL_SECONDS)
    if (container := spec["plan"]["container"]) and (left := containers.remove(container)):
        raise Refusal(f"containers of the run are left: {', '.join(left)}", "Check that their engine is running.")


class Footprint(TypedDict):
    workdir: str | None
    workdir_bytes: int
    record_bytes: int
    used_by: list[str]
    earlier_results: list[str]


def footprint(run_id: str) -> Footprint:
    """What `remove` would take away."""
    folder = RunFolder.of(run_id)
    workdir, beside = _own_workdir(spec := folder.spec()), _beside_workdir(spec)
    return {
        "workdir": str(workdir) if workdir else None,
        "workdir_bytes": sum(map(size_of_tree, filter(None, (workdir, *beside)))),
        "record_bytes": sum(map(size_of_tree, (folder.path, *_checkpoint_stores(spec)))),
        "used_by": _runs_that_name(folder),
        "earlier_results": [str(path) for path in beside if not path.name.startswith(".")],
    }


def _checkpoint_stores(spec: Spec) -> list[Path]:
    """Our copies of checkpoints, unless they go with the working directory."""
    from clusterctl.node.run.checkpoints.store import store_of  # A launch is spared its imports.

    store = store_of(spec["id"], settings) if (settings := spec["checkpoints"]) else None
    return [store] if store and _own_workdir(spec) not in store.parents else []


def _runs_that_name(folder: RunFolder) -> list[str]:
    """A run that resumes from another has that run's folder, and so its id, in its workdir, command or variables."""
    others = (RunFolder(path) for path in folder.path.parent.iterdir() if path != folder.path)
    return [other.path.name for other in others if folder.path.name in str(other.find_spec())]


def _own_workdir(spec: Spec) -> Path | None:
    """A folder that the job named with `workdir` is the user's, and so is whatever a link points to."""
    workdir = Path(spec["plan"]["workdir"])
    is_ours = spec["owns_workdir"] and workdir.name == spec["id"]
    return workdir if is_ours and workdir.is_dir() and not workdir.is_symlink() else None


def _beside_workdir(spec: Spec) -> list[Path]:
    """The results that `restart` kept there, and what an interrupted copy or launch left."""
    patterns = (f"{spec['id']}.attempt-[0-9]*", f".{spec['id']}.*.tmp") if spec["owns_workdir"] else ()
    found = (path for pattern in patterns for path in Path(spec["plan"]["workdir"]).parent.glob(pattern))
    ours = re.compile(rf"{re.escape(spec['id'])}\.attempt-\d+|\..*\.[0-9a-f]{{12}}\.tmp")
    return sorted(path for path in found if ours.fullmatch(path.name) and path.is_dir() and not path.is_symlink())


def require_ended(run_id: str, launch: int | None) -> None:
    """`launch` is the latest that the caller knows of. A daemon that only lingers after the end does not count."""
    folder = RunFolder.of(run_id)
    if launch is not None and succession.latest_launch(folder) > launch:
        raise Refusal(f"{folder.path.name} has been restarted meanwhile", "See how that goes with 'clusterctl status'.")
    has_verdict = (status := folder.status()) and status["run"] and status["run"]["ended"]
    # A node that was away at the end waits for peers that have gone. The caller has seen the end on those.
    has_missed_end = launch is not None and status and (status["has_rebooted"] or status["queue"])
    is_idle = has_missed_end and status and status["report"]["phase"] != "working"
    if (folder.is_working() and not is_idle) or (folder.is_alive("coordinator") and not has_verdict):
        raise Refusal(f"{run_id} is still running", f"Stop it first: clusterctl stop {run_id}")


def remove(run_id: str, launch: int | None = None) -> None:
    folder = RunFolder.of(run_id)
    if not folder.path.exists():
        return
    with succession.locked(folder):
        require_ended(run_id, launch)
        request_stop(run_id, grace=0)
        await_stop(run_id)
        if folder.spec_file.exists():
            spec = folder.spec()
            for tree in filter(None, (*_checkpoint_stores(spec), *_beside_workdir(spec), _own_workdir(spec))):
                remove_tree(tree)
            folder.spec_file.unlink()
        # NFS cannot remove a folder with an open file in it, and a restart that waits for the lock must not find it.
        folder.path.rename(leaving := temporary_beside(folder.path))
    remove_tree(leaving)


def drop_unused_code(more_records: str) -> None:
    """From the cache. `more_records` is the folder of Slurm's runs, or empty."""
    paths = [*run_paths(), *(Path(more_records).glob("*") if more_records else ())]
    origins = (read_json(RunFolder(path).origin_file) or {} for path in paths)
    blobs.sweep({entry.get("digest", "") for origin in origins for entry in origin.get("code", ())})
