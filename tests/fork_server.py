"""Runs `python -m clusterctl` in processes that are forked with its imports already done.

Importing takes most of a command's time, and the tests run thousands. Each is still a process of its own, with its own
arguments, environment, folder and streams. `User.start` and test_machines.py start theirs from nothing.
"""

import atexit
import contextlib
import gc
import importlib
import itertools
import json
import os
import pkgutil
import runpy
import select
import socket
import subprocess
import sys
import tempfile
import threading

# Python or the C library reads these as it starts, so a command that changes one cannot be forked.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
# cli looks at its streams as it is imported, and some of node's modules are programs.
_NOT_PRELOADED = ("__main__", "cli", "node")
_LIBRARIES = ("click.shell_completion", "rich.console", "rich.markup", "rich.text")


def _start_settings(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class ForkServers:
    """Several take turns, so that one command and the next hash strings differently, as fresh Pythons do."""

    def __init__(self, count=3):
        self._env = dict(os.environ)
        self._turns = itertools.cycle(range(count))
        self._servers = {}
        self._lock = threading.Lock()

    def can_run(self, env):
        return sys.platform == "linux" and _start_settings(env) == _start_settings(self._env)

    def run(self, arguments, cwd, env):
        """Its exit status, stdout and stderr."""
        ours, theirs = socket.socketpair()
        with ours, tempfile.TemporaryFile("w+") as request:
            json.dump([arguments, str(cwd), {name: os.fsdecode(value) for name, value in env.items()}], request)
            request.seek(0)
            (out, out_end), (err, err_end) = os.pipe(), os.pipe()
            with theirs, open(out_end, "wb"), open(err_end, "wb"):
                socket.send_fds(self._next_server(), [b"."], [theirs.fileno(), request.fileno(), out_end, err_end])
            stdout, stderr = _read_together(out, err)
            return int(ours.recv(16)), stdout, stderr

    def close(self):
        for connection, process in self._servers.values():
            connection.close()
            process.wait()

    def _next_server(self):
        with self._lock:
            if (turn := next(self._turns)) not in self._servers:
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                # Pipes, like each command's own: Python sets its streams up for the kind of file that it finds.
                streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
                argv = [sys.executable, "-P", __file__, str(theirs.fileno())]
                with theirs:
                    process = subprocess.Popen(argv, env=self._env, cwd="/", pass_fds=[theirs.fileno()], **streams)
                with process.stdout, process.stderr:
                    assert ours.recv(1), process.stderr.read().decode()
                self._servers[turn] = ours, process
            return self._servers[turn][0]


def _read_together(*pipes):
    """As text, with the line endings that subprocess gives."""
    chunks = {pipe: [] for pipe in pipes}
    unfinished = set(pipes)
    try:
        while unfinished:
            for pipe in select.select(unfinished, [], [])[0]:
                chunks[pipe].append(os.read(pipe, 1 << 16))
                if not chunks[pipe][-1]:
                    unfinished.remove(pipe)
    finally:
        for pipe in pipes:
            os.close(pipe)
    return [b"".join(each).decode().replace("\r\n", "\n").replace("\r", "\n") for each in chunks.values()]


def _preload(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if module.name.removeprefix("clusterctl.") not in _NOT_PRELOADED:
            loaded = importlib.import_module(module.name)
            if module.ispkg:
                _preload(loaded)


def _serve(connection):
    """Returns only in a child, with the descriptors of its request and its streams."""
    children = {}
    connection.send(b".")
    while True:
        for ready in select.select([connection, *children], [], [])[0]:
            if ready is not connection:
                pid, reply = children.pop(ready)
                with socket.socket(fileno=reply) as caller, contextlib.suppress(BrokenPipeError):
                    caller.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                os.close(ready)
                continue
            if not (descriptors := socket.recv_fds(connection, 1, 4)[1]):
                sys.exit()
            reply, *handed_on = descriptors
            if not (pid := os.fork()):
                connection.close()
                return handed_on
            children[os.pidfd_open(pid)] = pid, reply
            for descriptor in handed_on:
                os.close(descriptor)


def _become_command(request, stdout, stderr):
    with open(request) as file:
        arguments, cwd, env = json.load(file)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    sys.path.insert(0, cwd)
    gc.enable()
    try:
        runpy.run_module("clusterctl", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if isinstance(ending.code, int):
            _exit_without_unloading(ending.code)
        raise


def _exit_without_unloading(status):
    """To free every module, Python would first copy all the memory that the fork shares: half a command's time."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    gc.disable()
    _preload(importlib.import_module("clusterctl"))
    for library in _LIBRARIES:
        importlib.import_module(library)
    gc.freeze()
    _become_command(*_serve(socket.socket(fileno=int(sys.argv[1]))))
