"""Nodes with their own root, processes, hostname and address, on a bridge that only the lab daemon can see."""

import contextlib
import json
import os
import queue
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable
from pathlib import Path

from clusterctl.errors import ClusterctlError
from clusterctl.lab import boot, image, package_proxy, tools
from clusterctl.lab.record import Lab, LabNode

_SUBNET = "10.77.0"
_HUB_ADDRESS = f"{_SUBNET}.254"
_NEW_NAMESPACES = ["unshare", "--mount", "--pid", "--uts", "--ipc", "--net", "--fork", "--kill-child"]
_BOOT = [sys.executable, "-I", "-S", boot.__file__]

# The lab daemon is the first process of a PID namespace that holds every node. However it ends, the kernel ends them.
DAEMON_PREFIX = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def obstacle(kind: str, debian: int, folder: Path) -> str | None:
    """Why nodes of this kind cannot work here, if they cannot."""
    if sys.platform != "linux":
        return "this is not Linux"
    if os.geteuid() != 0:
        return "you are not root"
    if not image.image_path(debian).is_dir() and not shutil.which("apt-get"):
        return "there is no apt to build their image with"
    if kind == "machine" and not os.access(_cgroup_root() or "/nonexistent", os.W_OK):
        return "there is no writable cgroup2 tree for their systemd"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for name in ("image", "disk", "work"):
            os.mkdir(f"{scratch}/{name}")
        try:
            probe = subprocess.run([*_NEW_NAMESPACES, *_BOOT, "probe"], cwd=scratch, capture_output=True, text=True)
        except FileNotFoundError:
            return "there is no unshare program"
    return f"namespaces or overlay mounts are refused ({probe.stderr.splitlines()[-1]})" if probe.returncode else None


def make_nodes(count: int) -> tuple[LabNode, ...]:
    return tuple(LabNode(f"node{number}", f"{_SUBNET}.{number}", 22) for number in range(1, count + 1))


def prepare(debian: int, progress: Callable[[str], None]) -> None:
    tools.require_program("ip", "iproute2", progress)
    image.ensure_image(debian, progress)


def write_node(lab: Lab, node: LabNode, host_key: bytes, login_key: bytes) -> None:
    """Fill the node's disk with what sets it apart from the image."""
    folder = lab.node_folder(node)
    home = f"home/{image.USER}"
    files = {
        "etc/hostname": f"{node.name}\n".encode(),
        # As Debian's installer writes it. That the hostname resolves to loopback breaks many a first launch.
        "etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {node.name}\n::1 localhost\n".encode(),
        "etc/resolv.conf": b"",
        "etc/machine-id": f"{uuid.uuid4().hex}\n".encode(),
        "etc/apt/apt.conf.d/01lab": f'Acquire::http::Proxy "http://{_HUB_ADDRESS}:{package_proxy.PORT}";\n'.encode(),
        "etc/ssh/ssh_host_ed25519_key": host_key,
        "root/.ssh/authorized_keys": login_key,
        f"{home}/.ssh/authorized_keys": login_key,
    }
    disk = folder / "disk"
    for name, content in files.items():
        (disk / name).parent.mkdir(parents=True, exist_ok=True)
        (disk / name).write_bytes(content)
    for path in (disk, *disk.rglob("*")):
        name = str(path.relative_to(disk))
        is_private = name.startswith("root") or ".ssh" in name or name.endswith("_key")
        path.chmod((0o755 if path.is_dir() else 0o644) & (0o700 if is_private else 0o777))
        if name.startswith(home):
            os.chown(path, image.USER_ID, image.USER_ID)
    (folder / "work").mkdir()
    (folder / "image").symlink_to(image.image_path(lab.debian))


def _cgroup_root() -> Path | None:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    return next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)


def cgroup_of(lab: Lab) -> Path | None:
    root = _cgroup_root() if lab.kind == "machine" else None
    return root / f"clusterctl-lab-{lab.id}" if root else None


def remove_cgroup(cgroup: Path) -> bool:
    """False while a dying process still keeps it busy."""
    for folder, _, _ in os.walk(cgroup, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    return not cgroup.exists()


def _plugging(node: LabNode, bridge: str) -> tuple[str, str]:
    return f"link set {node.name} master {bridge} up", f"route replace {node.address}/32 dev {bridge}"


class Machines:
    """Lives in the lab daemon, and moves the calling thread into the lab's network."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._running: dict[LabNode, tuple[subprocess.Popen[str], int]] = {}
        self._environment = tools.tool_environment()
        # A network namespace is a thread's own. The proxy's thread starts first, and so stays in the host's.
        listener: queue.Queue[socket.socket] = queue.Queue()
        mirrors = image.mirror_hosts(image.image_path(lab.debian))
        threading.Thread(target=lambda: package_proxy.serve_packages(listener.get(), mirrors), daemon=True).start()
        boot.system_call("unshare", boot.CLONE_NEWNET)
        self._ip("link set lo up")
        # The lab daemon has the same addresses on both bridges, so a node that is moved keeps its connections to it.
        for bridge, prefix in (("hub", 24), ("half", 32)):
            self._ip(
                f"link add {bridge} address 02:00:00:00:00:fe type bridge",
                f"address add {_HUB_ADDRESS}/{prefix} dev {bridge}",
                f"link set {bridge} up",
            )
        listener.put(socket.create_server((_HUB_ADDRESS, package_proxy.PORT), backlog=512))

    def _ip(self, *commands: str) -> None:
        tools.run_tool(["ip", "-batch", "-"], "\n".join(commands) + "\n", self._environment)

    def is_running(self, node: LabNode) -> bool:
        return node in self._running and self._running[node][0].poll() is None

    def wants_reboot(self, node: LabNode) -> bool:
        """The kernel reports reboot(2) in a PID namespace as its init dying of SIGHUP."""
        return node in self._running and self._running[node][0].poll() == -signal.SIGHUP

    def start(self, node: LabNode) -> None:
        if node in self._running:
            self.kill(node)
        cgroup = None
        if parent := cgroup_of(self._lab):
            cgroup = parent / node.name
            remove_cgroup(cgroup)
            cgroup.mkdir(parents=True, exist_ok=True)
        settings = {"hostname": node.name, "address": f"{node.address}/24", "cgroup": cgroup and str(cgroup)}
        folder = self._lab.node_folder(node)
        with open(folder / "console.log", "a") as console:
            pipe = subprocess.PIPE
            argv = [*_NEW_NAMESPACES, *_BOOT, json.dumps(settings)]
            process = subprocess.Popen(argv, cwd=folder, stdin=pipe, stdout=pipe, stderr=console, text=True)
        assert process.stdin and process.stdout
        with process.stdin, process.stdout:
            if not (init := process.stdout.readline().strip()):
                raise ClusterctlError(f"{node.name} did not boot", f"See {folder / 'console.log'}.")
            self._running[node] = process, int(init)
            # The same hardware address after a reboot, so that the peers' ARP entries stay good.
            hardware = f"02:00:00:00:00:{int(node.address.rpartition('.')[2]):02x}"
            self._ip(
                f"link add {node.name} type veth peer name eth0 address {hardware} netns {init}",
                *_plugging(node, "hub"),
            )
            process.stdin.write("\n")

    def kill(self, node: LabNode) -> None:
        """As a power cut: the cable goes first, so that no peer is told of a closed connection."""
        if node not in self._running:
            return
        with contextlib.suppress(ClusterctlError):  # A node that shut itself down took its link along.
            self._ip(f"link delete {node.name}")
        process, init = self._running.pop(node)
        if process.poll() is None:
            os.kill(init, signal.SIGKILL)
            process.wait()

    def cut(self, node: LabNode) -> None:
        # Off the bridge rather than down, so that the node keeps its carrier and sees only silence.
        self._ip(f"link set {node.name} nomaster")

    def split(self, node: LabNode) -> None:
        self._ip(*_plugging(node, "half"))

    def reconnect(self, node: LabNode) -> None:
        self._ip(*_plugging(node, "hub"))
