"""Nodes that are an sshd on a loopback port with a home folder of its own. They need no privilege."""

import contextlib
import os
import pwd
import signal
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

import psutil

from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.lab import sweep, tools
from clusterctl.lab.record import LAB_MARK, Lab, LabNode
from clusterctl.node.files import read_json, write_json

_NODE_MARK = "CLUSTERCTL_LAB_NODE"
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_PRIVILEGE_SEPARATION = Path("/run/sshd")

# sshd starts a session in the account's real home, and ssh reads the real ~/.ssh, whatever $HOME says.
_SCRIPTS = {
    "enter": 'cd "$HOME" || exit\n[ -z "$SSH_ORIGINAL_COMMAND" ] || exec sh -c "$SSH_ORIGINAL_COMMAND"\nexec sh -i\n',
    "ssh": 'exec /usr/bin/ssh -F "$HOME/.ssh/config" -o UserKnownHostsFile="\\"$HOME/.ssh/known_hosts\\"" "$@"\n',
    "sudo": 'echo "sudo: a loopback lab node has no root of its own" >&2\nexit 1\n',
}


def login_user() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def make_nodes(count: int) -> tuple[LabNode, ...]:
    return tuple(LabNode(f"node{number}", "127.0.0.1", reserve_port()) for number in range(1, count + 1))


def reserve_port(port: int = 0) -> int:
    """Leave it in TIME_WAIT. For a minute sshd may bind it, but no program that asks for any free port gets it."""
    with socket.create_server(("127.0.0.1", port)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def prepare(progress: Callable[[str], None]) -> None:
    tools.require_program("sshd", "openssh-server", progress)
    if _lacks_sshd_account():
        tools.unpack("libnss-wrapper", progress)


def _lacks_sshd_account() -> bool:
    """Run by root, sshd insists on an account that only its package's installation makes."""
    return os.getuid() == 0 and not any(account.pw_name in ("sshd", "_sshd") for account in pwd.getpwall())


def write_node(lab: Lab, node: LabNode, login_key: bytes) -> None:
    folder = lab.node_folder(node)
    if any(character in str(folder) for character in '"\\%\n:'):
        raise BadInput(f"sshd cannot be told about the folder {lab.folder}", "Choose a plainer one with --dir.")
    home = folder / "home"
    for path in (home / ".ssh", folder / "bin", folder / "tmp"):
        path.mkdir(mode=0o700, parents=True)
    for path, content in ((home / ".ssh/authorized_keys", login_key), (home / ".ssh/config", b"")):
        path.touch(mode=0o600)
        path.write_bytes(content)
    for name, script in _SCRIPTS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}")
        (folder / "bin" / name).chmod(0o700)
    settings = [
        f"ListenAddress {node.address}:{node.port}",
        f'HostKey "{folder / "host_key"}"',
        f'AuthorizedKeysFile "{home / ".ssh/authorized_keys"}"',
        "PidFile none",
        "StrictModes no",
        "UsePAM no",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
        "PermitUserRC no",
        f"AllowUsers {lab.user}",
        "SetEnv " + " ".join(f'"{name}={value}"' for name, value in _login_environment(lab, node).items()),
        'ForceCommand exec "$HOME/../bin/enter"',
        *_unpacked_helpers(),
    ]
    (folder / "sshd_config").write_text("\n".join(settings) + "\n")


def _unpacked_helpers() -> list[str]:
    """Since OpenSSH 9.8 sshd is several programs, and it looks for the others where they would be installed."""
    keywords = {"sshd-session": "SshdSessionPath", "sshd-auth": "SshdAuthPath"}
    sshd = Path(tools.find_program("sshd") or "/")
    helpers = {keyword: sshd.parent.parent / "lib/openssh" / name for name, keyword in keywords.items()}
    return [f'{keyword} "{path}"' for keyword, path in helpers.items() if path.exists()]


def _marks(lab: Lab, node: LabNode) -> dict[str, str]:
    return {LAB_MARK: lab.id, _NODE_MARK: node.name}


def _login_environment(lab: Lab, node: LabNode) -> dict[str, str]:
    folder = lab.node_folder(node)
    own = {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/tmp", "PATH": f"{folder}/bin:{_SYSTEM_PATH}"}
    return own | _marks(lab, node)


def listeners(lab: Lab, nodes: tuple[LabNode, ...]) -> list[psutil.Process]:
    """sshd writes its title over its environment, so it cannot be found by our mark."""
    found = []
    for node in nodes:
        if saved := read_json(lab.node_folder(node) / "sshd.json"):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(saved["pid"])
                if abs(process.create_time() - saved["started"]) < 2:
                    found.append(process)
    return found


class Loopbacks:
    """Lives in the lab daemon."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._running: dict[LabNode, subprocess.Popen[bytes]] = {}

    def is_running(self, node: LabNode) -> bool:
        return node in self._running and self._running[node].poll() is None

    def wants_reboot(self, node: LabNode) -> bool:
        return False

    def start(self, node: LabNode) -> None:
        folder = self._lab.node_folder(node)
        environment = tools.tool_environment()
        if os.getuid() == 0 and _PRIVILEGE_SEPARATION.parent.is_dir():
            _PRIVILEGE_SEPARATION.mkdir(mode=0o755, exist_ok=True)
        if _lacks_sshd_account():
            accounts = Path("/etc/passwd").read_text() + "sshd:x:65534:65534::/run/sshd:/usr/sbin/nologin\n"
            (folder / "passwd").write_text(accounts)
            environment |= {
                "LD_PRELOAD": "libnss_wrapper.so",
                "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
                "NSS_WRAPPER_GROUP": "/etc/group",
            }
        argv = [tools.find_program("sshd") or "sshd", "-D", "-e", "-f", str(folder / "sshd_config")]
        with open(folder / "console.log", "a") as console:
            sshd = subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        self._running[node] = sshd
        write_json(folder / "sshd.json", {"pid": sshd.pid, "started": psutil.Process(sshd.pid).create_time()})
        self._run_boot_hooks(node)

    def _run_boot_hooks(self, node: LabNode) -> None:
        """In place of cron, whose table would be the user's own."""
        login = _login_environment(self._lab, node)
        for hook in sorted(Path(login["HOME"], ".boot.d").glob("*")):
            in_background = ["/bin/sh", "-c", '/bin/sh "$0" >/dev/null 2>&1 &', str(hook)]
            subprocess.run(in_background, env=login, cwd=login["HOME"], stdin=subprocess.DEVNULL)

    def _processes(self, node: LabNode) -> list[psutil.Process]:
        return sweep.find(_marks(self._lab, node), listeners(self._lab, (node,)))

    def kill(self, node: LabNode) -> None:
        sweep.kill_all(lambda: self._processes(node))
        if node in self._running:
            self._running.pop(node).wait()
            with contextlib.suppress(OSError):
                reserve_port(node.port)

    def cut(self, node: LabNode) -> None:
        """There is no cable to pull. To its peers, a frozen node looks much the same."""
        sweep.send(self._processes(node), signal.SIGSTOP)

    def split(self, node: LabNode) -> None:
        raise ClusterctlError("loopback nodes have no network of their own to split. Use machine or light nodes")

    def reconnect(self, node: LabNode) -> None:
        sweep.send(self._processes(node), signal.SIGCONT)
