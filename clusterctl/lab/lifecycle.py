"""Bringing a lab up, making faults in it, and taking it down."""

import asyncio
import contextlib
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import psutil

from clusterctl.errors import BadInput, ClusterctlError, NodeError, Unreachable
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.loader import load_inventory
from clusterctl.inventory.model import CONTROL
from clusterctl.lab import access, disks, image, loopback, machines, sweep
from clusterctl.lab.record import LAB_MARK, USUAL_DEBIAN, Lab, default_folder
from clusterctl.node import messages
from clusterctl.node.files import remove_tree
from clusterctl.ssh.identities import generate_key_pair
from clusterctl.ssh.lab_socket import call_lab_daemon

_BOOT_SECONDS = 60
_BOOT_SECONDS_PER_NODE = 2


def bring_up(
    folder: Path, count: int, kind: str | None, progress: Callable[[str], None], debian: int | None = None
) -> Lab:
    """With no kind, the most lifelike that can work here."""
    if debian and kind == "loopback":
        raise BadInput("loopback nodes run this machine's own system", "Leave out --debian, or use '--kind light'.")
    _claim(folder, progress)
    try:
        lab = _design(folder, count, kind or ("machine" if debian else None), debian or USUAL_DEBIAN, progress)
        lab.save()
        _write_files(lab)
        _start_daemon(lab)
        await_nodes(lab, [node.name for node in lab.nodes])
    except BaseException:
        take_down(folder)
        raise
    return lab


@contextlib.contextmanager
def temporary_lab(count: int, kind: str | None, progress: Callable[[str], None]) -> Iterator[Lab]:
    """A lab beside the user's own, for as long as this process needs it. The next one clears what a kill left."""
    parent, prefix = default_folder().parent, f"{default_folder().name}-temporary-"
    for stale in parent.glob(f"{prefix}*"):
        owner = stale.name.removeprefix(prefix)
        if owner.isdecimal() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            _discard(stale)
    folder = parent / f"{prefix}{os.getpid()}"
    try:
        yield bring_up(folder, count, kind, progress)
    finally:
        _discard(folder)


def _discard(folder: Path) -> None:
    take_down(folder)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _claim(folder: Path, progress: Callable[[str], None]) -> None:
    if CONTROL.search(str(folder)) or '"' in str(folder):
        problem = f"the lab's folder, {str(folder)!r}, has a line break, a control character or a '\"' in its path"
        raise BadInput(problem, "The settings of ssh and sshd cannot hold that. Give --dir another.")
    if old := Lab.load(folder):
        if is_running(old):
            fix = "End it with 'clusterctl lab down', or give the new one its own --dir."
            raise ClusterctlError(f"a lab is already up in {folder}", fix)
        progress("Clearing away a lab that ended without 'lab down'.")
        take_down(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise BadInput(f"{folder} is not empty, and is not a lab", "Give --dir a new or empty folder.")


def _design(folder: Path, count: int, kind: str | None, debian: int, progress: Callable[[str], None]) -> Lab:
    if kind != "loopback" and (obstacle := machines.obstacle(kind or "machine", debian, folder)):
        if kind:
            raise ClusterctlError(f"{kind} nodes cannot work here: {obstacle}", "Use '--kind loopback'.")
        progress(f"Using loopback nodes, since machine nodes cannot work here: {obstacle}.")
        kind = "loopback"
    elif kind is None:
        progress("Using machine nodes: each has its own Debian root, systemd, sshd and address.")
    lab_id = secrets.token_hex(4)
    if kind == "loopback":
        loopback.prepare(progress)
        return Lab(folder, lab_id, kind, loopback.login_user(), loopback.make_nodes(count))
    machines.prepare(debian, progress)
    return Lab(folder, lab_id, kind or "machine", image.USER, machines.make_nodes(count), debian)


def _write_files(lab: Lab) -> None:
    private_key, public_key = generate_key_pair()
    (lab.folder / "nodes").mkdir(mode=0o700)
    host_keys = {}
    for node in lab.nodes:
        private_host_key, host_keys[node.name] = generate_key_pair()
        disks.write(lab, node, private_host_key, public_key)
    access.write_access_files(lab, private_key, host_keys)


def _start_daemon(lab: Lab) -> None:
    prefix = [] if lab.kind == "loopback" else machines.DAEMON_PREFIX
    with lab.daemon_log.open("w") as log:
        daemon = subprocess.Popen(
            [*prefix, sys.executable, "-m", "clusterctl.lab.daemon", str(lab.folder)],
            env={**os.environ, LAB_MARK: lab.id},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    while not is_running(lab):
        if daemon.poll() is not None:
            raise ClusterctlError(f"the lab did not start:\n{_last_lines(lab.daemon_log)}")
        time.sleep(0.05)
    daemon.returncode = 0  # It is meant to outlive us, so there is nothing to warn about.


def _last_lines(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-3:])


def is_running(lab: Lab) -> bool:
    try:
        call_lab_daemon(lab.daemon_socket, timeout=5).close()
    except Unreachable:
        return False
    return True


def await_nodes(lab: Lab, names: Collection[str]) -> None:
    """Until each accepts a login."""
    inventory = load_inventory(lab.inventory)
    deadline = time.monotonic() + _BOOT_SECONDS + _BOOT_SECONDS_PER_NODE * len(names)

    async def log_in() -> None:
        waiting = [node for node in inventory.nodes if node.name in names]
        async with Fleet(inventory) as fleet:
            while errors := (await fleet.each(waiting, lambda _: asyncio.sleep(0))).errors:
                states = ask_daemon(lab, "status", [])
                if dead := [node for node in lab.nodes if node.name in errors and states[node.name] == "off"]:
                    consoles = {node.name: _last_lines(lab.node_folder(node) / "console.log") for node in dead}
                    raise NodesFailed(
                        {name: NodeError(f"did not boot:\n{output}") for name, output in consoles.items()}
                    )
                if time.monotonic() > deadline:
                    raise NodesFailed(errors)
                waiting = [node for node in waiting if node.name in errors]
                await asyncio.sleep(0.2)

    asyncio.run(log_in())


def ask_daemon(lab: Lab, action: str, names: Collection[str]) -> dict[str, str]:
    """Have the lab daemon make or undo a fault on these nodes, or do nothing. Returns every node's state."""
    with call_lab_daemon(lab.daemon_socket, timeout=300) as daemon, daemon.makefile("rb") as replies:
        daemon.sendall(messages.encode({"action": action, "nodes": list(names)}))
        reply = messages.decode(replies.readline(messages.MAX_BYTES) or b'{"problem": "the lab ended"}')
    if "problem" in reply:
        raise ClusterctlError(reply["problem"])
    states: dict[str, str] = reply["states"]
    return states


def take_down(folder: Path) -> bool:
    """Whether there was a lab. Mounts and namespaces need no undoing: they end with their processes."""
    lab = Lab.load(folder)
    if lab:
        if lab.kind != "loopback" and os.geteuid() != 0:
            raise ClusterctlError("this lab was started by root", "Take it down as root too.")
        sweep.kill_all(lambda: sweep.find({LAB_MARK: lab.id}, loopback.listeners(lab, lab.nodes)))
        if cgroup := machines.cgroup_of(lab):
            deadline = time.monotonic() + _BOOT_SECONDS
            while not machines.remove_cgroup(cgroup):
                if time.monotonic() > deadline:
                    raise ClusterctlError(f"the cgroup {cgroup} is still in use", "Run 'lab down' again.")
                time.sleep(0.05)
        for path in lab.own_paths():
            if path.is_dir():
                remove_tree(path)
            else:
                path.unlink(missing_ok=True)
    return lab is not None
