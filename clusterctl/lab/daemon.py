"""The one process that holds a lab together. It starts the nodes, hands out sockets, and makes faults."""

import os
import socket
import sys
import threading
from pathlib import Path
from typing import Any

from clusterctl.errors import ClusterctlError
from clusterctl.lab import disks
from clusterctl.lab.loopback import Loopbacks
from clusterctl.lab.machines import Machines
from clusterctl.lab.record import Lab, LabNode, sudo_caller
from clusterctl.node import messages
from clusterctl.node.host import raise_descriptor_limit
from clusterctl.node.network import short_socket_path

_WATCH_SECONDS = 0.5


class LabDaemon:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._nodes = Loopbacks(lab) if lab.kind == "loopback" else Machines(lab)
        self._link_faults: dict[LabNode, str] = {}
        self._lock = threading.Lock()

    def serve(self) -> None:
        for node in self._lab.nodes:
            self._nodes.start(node)
        listener = socket.socket(socket.AF_UNIX)
        with short_socket_path(self._lab.daemon_socket) as address:
            listener.bind(address)
        self._lab.daemon_socket.chmod(0o600)
        if caller := sudo_caller():
            os.chown(self._lab.daemon_socket, *caller)
        listener.listen(512)
        listener.settimeout(_WATCH_SECONDS)
        # If someone deletes the lab's folder, nothing could find the nodes any more.
        while self._lab.daemon_socket.exists():
            try:
                threading.Thread(target=self._answer, args=(listener.accept()[0],), daemon=True).start()
            except TimeoutError:
                with self._lock:
                    for node in filter(self._nodes.wants_reboot, self._lab.nodes):
                        self._act("reboot", node)
        for node in self._lab.nodes:
            self._nodes.kill(node)

    def _answer(self, caller: socket.socket) -> None:
        with caller, caller.makefile("rb") as requests:
            try:
                request = messages.receive(requests)
            except ConnectionError:
                return
            if request["action"] == "socket":
                with socket.socket() as inside:
                    socket.send_fds(caller, [b"."], [inside.fileno()])
            else:
                caller.sendall(messages.encode(self._perform(request["action"], request["nodes"])))

    def _perform(self, action: str, names: list[str]) -> dict[str, Any]:
        with self._lock:
            try:
                for node in self._lab.nodes:
                    if node.name in names:
                        self._act(action, node)
            except (ClusterctlError, OSError) as error:
                return {"problem": str(error)}
            return {"states": {node.name: self._state_of(node) for node in self._lab.nodes}}

    def _state_of(self, node: LabNode) -> str:
        return self._link_faults.get(node, "up") if self._nodes.is_running(node) else "off"

    def _act(self, action: str, node: LabNode) -> None:
        if action in ("kill", "wipe", "reboot"):
            self._nodes.kill(node)
        state = self._state_of(node)
        if action == "wipe":
            disks.wipe(self._lab, node)
        elif action == "cut" and state in ("up", "split off"):
            self._nodes.cut(node)
            self._link_faults[node] = "cut off"
        elif action == "split" and state == "up":
            self._nodes.split(node)
            self._link_faults[node] = "split off"
        elif action in ("restore", "reboot") and state != "up":
            (self._nodes.start if state == "off" else self._nodes.reconnect)(node)
            if self._link_faults.pop(node, None) == "split off" and action == "reboot":  # The network is at fault.
                self._act("split", node)


if __name__ == "__main__":
    raise_descriptor_limit()
    if found := Lab.load(Path(sys.argv[1])):
        LabDaemon(found).serve()
