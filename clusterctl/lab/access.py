"""The files by which people and clusterctl get into a lab."""

import hashlib
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from clusterctl.documents.yaml_file import dump_yaml
from clusterctl.lab import dial
from clusterctl.lab.record import Lab, sudo_caller

_HEADER = "# Written by 'clusterctl lab up', which replaces it only while it is unedited. "


def write_access_files(lab: Lab, private_key: bytes, host_keys: dict[str, bytes]) -> None:
    names = {node.name: node.address if node.port == 22 else f"[{node.address}]:{node.port}" for node in lab.nodes}
    known_hosts = "".join(f"{names[name]} {key.decode().strip()}\n" for name, key in host_keys.items())
    _write(lab.key, private_key.decode())
    _write(lab.known_hosts, known_hosts)
    _write(lab.inventory, inventory_text(lab))
    _write(lab.ssh_config, _ssh_config(lab))


def _write(path: Path, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
        if caller := sudo_caller():
            os.fchown(file.fileno(), *caller)


def inventory_text(lab: Lab) -> str:
    # The nodes reach no package index, so their wheels come through the controller.
    variables: dict[str, Any] = {"clusterctl_wheels_from": "controller"}
    if lab.kind == "loopback":
        # Root on such a node would be root on this machine.
        variables |= {"clusterctl_use_root": False, "clusterctl_python": os.path.realpath(sys.executable)}
    ssh = {"user": lab.user, "key": str(lab.key), "known_hosts": str(lab.known_hosts)}
    nodes = [
        {"name": node.name, "address": node.address if node.port == 22 else f"{node.address}:{node.port}"}
        for node in lab.nodes
    ]
    inventory = {"name": "lab", "lab": str(lab.daemon_socket), "ssh": ssh, "nodes": nodes, "vars": variables}
    return _signed(dump_yaml(inventory))


def _signed(body: str) -> str:
    return f"{_HEADER}{hashlib.sha256(body.encode()).hexdigest()[:12]}\n{body}"


def offer_inventory(lab: Lab, path: Path) -> bool:
    """Put a copy of the lab's inventory there, unless that would replace something of the user's."""
    try:
        if os.path.lexists(path):
            text = path.read_text(errors="replace")
            if text != _signed(text.partition("\n")[2]):
                return False
            path.unlink()
        _write(path, inventory_text(lab))
    except OSError:
        return False
    return True


def _ssh_config(lab: Lab) -> str:
    def quoted(path: Path) -> str:
        return '"' + str(path).replace("%", "%%") + '"'

    proxy = shlex.join([sys.executable, "-I", "-S", dial.__file__, str(lab.daemon_socket)]).replace("%", "%%")
    hosts = "".join(f"Host {node.name}\n  HostName {node.address}\n  Port {node.port}\n" for node in lab.nodes)
    return (
        f"{hosts}Host *\n  User {lab.user}\n  IdentityFile {quoted(lab.key)}\n  IdentitiesOnly yes\n"
        f"  UserKnownHostsFile {quoted(lab.known_hosts)}\n  StrictHostKeyChecking yes\n"
        f"  ProxyCommand {proxy} %h %p\n  ProxyUseFdpass yes\n"
    )
