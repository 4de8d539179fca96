"""Running clusterctl as a user does, in a home folder of its own, against lab nodes."""

import atexit
import contextlib
import fcntl
import json
import os
import pty
import select
import shlex
import shutil
import socket
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import platformdirs
import psutil
import pyte
import yaml

import real_nvidia_smi
from clusterctl.ssh.lab_socket import call_lab_daemon
from fork_server import ForkServers

REPOSITORY = Path(__file__).resolve().parent.parent
PROGRAMS = REPOSITORY / "tests" / "programs"
FIXTURES = REPOSITORY / "tests" / "fixtures"
QUICK_PYTHON = REPOSITORY / "tests" / "quick_python"
COMMAND = (sys.executable, "-m", "clusterctl")

fork_servers = ForkServers()
atexit.register(fork_servers.close)


class User:
    """Only the caches (lab image, wheels) and pip's settings are those of whoever runs the tests."""

    def __init__(self, folder, command=COMMAND):
        self.home = folder / "home"
        self.cwd = folder / "work"
        self.home.mkdir()
        self.cwd.mkdir()
        self.command = list(command)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CLUSTERCTL_", "SSH_", "SUDO_"))}
        self.env = inherited | {
            "HOME": str(self.home),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),  # pip asks rustc its version.
            "XDG_STATE_HOME": str(self.home / "state"),
            "XDG_DATA_HOME": str(self.home / "data"),
            "XDG_CACHE_HOME": str(platformdirs.user_cache_path()),
            "XDG_CONFIG_HOME": str(platformdirs.user_config_path()),
        }

    def start(self, *arguments, env=None, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        argv = [*self.command, *map(str, arguments)]
        return subprocess.Popen(argv, cwd=self.cwd, env=self.env | (env or {}), encoding="utf-8", **streams)

    def __call__(self, *arguments, status=0, env=None):
        env = self.env | (env or {})
        if tuple(self.command) == COMMAND and fork_servers.can_run(env):
            returncode, stdout, stderr = fork_servers.run(list(map(str, arguments)), self.cwd, env)
        else:
            process = self.start(*arguments, env=env)
            stdout, stderr = process.communicate()
            returncode = process.returncode
        assert "Traceback (most recent call last):\n  File" not in stderr, stderr
        assert status is None or returncode == status, f"exit {returncode}\n{stdout[-3000:]}\n{stderr}"
        return subprocess.CompletedProcess(arguments, returncode, stdout, stderr)

    @contextlib.contextmanager
    def at_a_terminal(self, *arguments, size=(30, 120)):
        master, slave = pty.openpty()
        termios.tcsetwinsize(slave, size)
        streams = {"stdin": slave, "stdout": slave, "stderr": slave, "start_new_session": True}
        owning = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # noqa: E731
        with self.start(*arguments, env={"TERM": "xterm"}, preexec_fn=owning, **streams) as process:
            try:
                yield Terminal(process, master, size)
            finally:
                process.kill()
                os.close(master)
                os.close(slave)

    def json(self, command, *arguments, **options):
        return json.loads(self(command, "--json", *arguments, **options).stdout)

    def write(self, name, content):
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        return path

    def job(self, *command, name="job", **keys):
        """A job that runs one of tests/programs, by default with the `direct` launcher."""
        shutil.copytree(PROGRAMS, self.cwd / "code", dirs_exist_ok=True)
        job = {"name": name, "launcher": "direct", "sync": "code", "command": list(map(str, command))}
        return self.write(f"{name}.yaml", job | keys)

    def launch(self, *command, **keys):
        return self.json("launch", self.job(*command, **keys))["id"]

    def records(self, run, *arguments):
        return [json.loads(line) for line in self("logs", run, "--json", *arguments).stdout.split("\n")[:-1]]

    def lines(self, run, *arguments):
        return [record["text"] for record in self.records(run, *arguments) if record["rank"] is not None]

    def await_lines(self, run, text, count):
        eventually(lambda: sum(text in line for line in self.lines(run)) >= count)


class Terminal:
    def __init__(self, process, master, size):
        self.process = process
        self._master = master
        self._screen = pyte.Screen(*reversed(size))
        self._stream = pyte.ByteStream(self._screen)

    def shown(self):
        while select.select([self._master], [], [], 0.05)[0]:
            self._stream.feed(os.read(self._master, 65536))
        return "\n".join(line.rstrip() for line in self._screen.display)

    def expect(self, text):
        eventually(lambda: text in self.shown() or self.process.poll() is not None)
        assert text in self.shown()

    def answer(self, prompt, typed):
        self.expect(prompt)
        os.write(self._master, f"{typed}\n".encode())

    def status(self):
        eventually(lambda: self.shown() and self.process.poll() is not None)
        return self.process.returncode


class Lab:
    def __init__(self, folder, kind, nodes, *options):
        self.owner = User(folder)
        self.folder = folder / "lab"
        self("up", "--kind", kind, "--nodes", nodes, *options)
        self.inventory = self.folder / "inventory.yaml"
        self.id = json.loads((self.folder / "lab.json").read_text())["id"]
        for login_script in self.folder.glob("nodes/*/bin/enter"):  # Only loopback nodes have one.
            setting = f"export PYTHONPATH={shlex.quote(str(QUICK_PYTHON))}"
            login_script.write_text(login_script.read_text().replace("\n", f"\n{setting}\n", 1))

    def __call__(self, *arguments, **options):
        return self.owner("lab", *arguments, "--dir", self.folder, **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self("down")

    def admit(self, user, nodes=None, **keys):
        """Give the user this lab's inventory, with keys of their own added."""
        inventory = yaml.safe_load(self.inventory.read_text()) | keys
        for node in inventory["nodes"]:
            node.update((nodes or {}).get(node["name"], {}))
        user.write("inventory.yaml", inventory)
        return user

    def ssh(self, node, command, check=True, stdin=""):
        """Through OpenSSH's own client."""
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        # The default key exchange costs more than all the rest of a login.
        argv = ["ssh", "-F", str(self.folder / "ssh_config"), "-oKexAlgorithms=curve25519-sha256", node, line]
        # ssh gives its ProxyCommand to $SHELL, and bash would read the ~/.bashrc of whoever runs the tests.
        env = os.environ | {"SHELL": "/bin/sh"}
        done = subprocess.run(argv, input=stdin, env=env, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def inside(self):
        """What to put before a command so that it runs in the lab's network, where the nodes' addresses work."""
        with call_lab_daemon(Path(yaml.safe_load(self.inventory.read_text())["lab"]), timeout=5) as daemon:
            pid, _, _ = struct.unpack("3i", daemon.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return ["nsenter", f"--net=/proc/{pid}/ns/net"]

    def restore_afresh(self):
        """Of loopback nodes. One that came back to look for its run would hold its slots in the next test."""
        for hook in self.folder.glob("nodes/*/home/.local/state/clusterctl/runs/*/boot_hook"):
            hook.unlink(missing_ok=True)
        self("restore")

    def home(self, node):
        """Of a loopback node."""
        return self.folder / "nodes" / node / "home"

    def run_folder(self, node, run):
        return self.home(node) / ".local/state/clusterctl/runs" / run


def find_oldest_python():
    """The oldest that nodes may have, or None."""
    made_for_us = Path(sys.prefix, "python3.8/bin/python3.8")
    return made_for_us if made_for_us.exists() else None


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "it never happened"
        # A costly question is asked less often, or it would take the processor from what is being waited for.
        time.sleep(min(max(0.1, time.monotonic() - asked), 1))


def living():
    attributes = ["cmdline", "environ", "status", "cwd"]
    return [each for each in psutil.process_iter(attributes) if each.info["status"] != psutil.STATUS_ZOMBIE]


def processes_of(run):
    """Found otherwise than clusterctl finds them: by any trace of the run in argv, environment or directory."""
    traces = {each: (each.info["environ"], each.info["cwd"], each.info["cmdline"]) for each in living()}
    return [each for each, (env, cwd, argv) in traces.items() if run in f"{env} {cwd}" or f"runs/{run}" in str(argv)]


def daemon_of(lab, node, run, role):
    return psutil.Process(int((lab.run_folder(node, run) / f"{role}.lock").read_text()))


@contextlib.contextmanager
def with_gpus(lab, **changes_by_node):
    """Gives loopback nodes the real nvidia-smi. The values are what each one's stand-in NVML says otherwise."""
    for node, changes in changes_by_node.items():
        (lab.home(node) / "bin").mkdir(exist_ok=True)
        real_nvidia_smi.install(lab.home(node) / "bin")
        (lab.home(node) / "gpus.json").write_text(json.dumps(changes))
        (lab.home(node) / ".bashrc").write_text("PATH=~/bin:$PATH\n")
    try:
        yield
    finally:
        for node in changes_by_node:
            shutil.rmtree(lab.home(node) / "bin")
