"""Times node-setup.yml beside pyinfra and Ansible on the same 16 light lab nodes, with nothing to change. Needs root.

python benchmarks/playbook.py [--with-ansible]

The peers are installed into .venv/peers. Ansible takes minutes, so it runs once, and only if asked for.
"""

import json
import os
import re
import socket
import struct
import sys
import tempfile
import time
from pathlib import Path

import yaml

from clusterctl.ssh.lab_socket import call_keeper
from timing import median_seconds, run

NODES = 16
HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / ".venv/peers"
PLAYBOOK = HERE / "node-setup.yml"
CLUSTERCTL = (sys.executable, "-m", "clusterctl")


def install_peers() -> None:
    run(sys.executable, "-m", "venv", PEERS)
    run(PEERS / "bin/pip", "install", "pyinfra>=3.10,<3.11", "ansible-core>=2.19,<2.20")


def inside_the_lab(lab: Path) -> list[str]:
    """There every tool dials the nodes directly, and none pays for the lab's ProxyCommand."""
    with call_keeper(Path(yaml.safe_load((lab / "inventory.yaml").read_text())["lab"]), timeout=5) as keeper:
        pid, _, _ = struct.unpack("3i", keeper.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return ["nsenter", f"--net=/proc/{pid}/ns/net", "env", f"HOME={lab.parent}"]


def measure(folder: Path) -> None:
    lab = folder / "lab"
    inventory = yaml.safe_load((lab / "inventory.yaml").read_text())
    del inventory["lab"]
    (folder / "direct.yaml").write_text(json.dumps(inventory))
    addresses = {node["name"]: node["address"] for node in inventory["nodes"]}
    key, known_hosts = str(lab / "id_ed25519"), str(lab / "known_hosts")
    inside = inside_the_lab(lab)

    def play(playbook: Path) -> dict[str, dict[str, int]]:
        return json.loads(run(*inside, *CLUSTERCTL, "play", playbook, "-i", folder / "direct.yaml", "--json"))["nodes"]

    opening = [{"hosts": "all", "become": True, "tasks": [{"file": {"path": "/opt", "owner": "lab"}}]}]
    (folder / "open.yml").write_text(json.dumps(opening))
    play(folder / "open.yml")
    login = {
        "ssh_user": "lab",
        "ssh_key": key,
        "ssh_known_hosts_file": known_hosts,
        "ssh_strict_host_key_checking": "yes",
    }
    hosts = [(name, {"ssh_hostname": address, **login}) for name, address in addresses.items()]
    (folder / "hosts.py").write_text(f"nodes = {hosts!r}")
    pyinfra = [
        PEERS / "bin/pyinfra",
        "-y",
        "--parallel",
        str(NODES),
        folder / "hosts.py",
        HERE / "node_setup_pyinfra.py",
    ]

    ours = median_seconds(lambda: play(PLAYBOOK))
    print(f"clusterctl {ours:6.2f} s")
    theirs = median_seconds(lambda: run(*inside, *pyinfra))
    print(f"pyinfra    {theirs:6.2f} s, {theirs / ours:.1f} times as long")
    if "--with-ansible" not in sys.argv:
        return
    (folder / "hosts.ini").write_text("".join(f"{name} ansible_host={each}\n" for name, each in addresses.items()))
    settings = [
        "ANSIBLE_PIPELINING=1",
        "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
        f"ANSIBLE_SSH_CONTROL_PATH_DIR={folder}",
        f"ANSIBLE_SSH_ARGS=-F {os.devnull} -oUserKnownHostsFile={known_hosts} -oControlMaster=auto -oControlPersist=60",
    ]
    options = ["-i", folder / "hosts.ini", "-u", "lab", "--private-key", key, "-f", str(NODES)]
    began = time.monotonic()
    recap = run(*inside, *settings, PEERS / "bin/ansible-playbook", *options, PLAYBOOK).partition("PLAY RECAP")[2]
    theirs = time.monotonic() - began
    lines = re.findall(r"(?m)^(\w+) +: (.*)$", recap)
    counts = {node: {kind: int(n) for kind, n in re.findall(r"(\w+)=(\d+)", line)} for node, line in lines}
    verdict = "the same" if counts == play(PLAYBOOK) else "DIFFERENT"
    print(f"Ansible    {theirs:6.2f} s, {theirs / ours:.1f} times as long, with {verdict} counts")


def main() -> None:
    install_peers()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        where = ("--dir", folder / "lab")
        run(
            *CLUSTERCTL, "lab", "up", "--kind", "light", "--nodes", str(NODES), *where, "--output", folder / "copy.yaml"
        )
        try:
            measure(folder)
        finally:
            run(*CLUSTERCTL, "lab", "down", *where)


if __name__ == "__main__":
    main()
