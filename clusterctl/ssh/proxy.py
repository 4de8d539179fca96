"""A ProxyCommand, run as OpenSSH runs it: by the user's shell, with its stderr kept out of the stream."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile

from clusterctl.documents.password_variables import child_environment
from clusterctl.ssh.connection import wait_until_readable


class Proxy:
    def __init__(self, command: str) -> None:
        self._ours, theirs = socket.socketpair()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        argv = [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {command}"]
        with theirs:
            # It gets no terminal. Of several that asked there at once, one would turn the echo back on while a password
            # was typed for another. And Ctrl-C must not cut the link under a task.
            self._process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._stderr,
                env=child_environment(),
                start_new_session=True,
            )

    async def socket(self, is_passed: bool) -> socket.socket:
        """With ProxyUseFdpass the command hands over a connected socket, and ends."""
        if not is_passed:
            return self._ours
        await wait_until_readable(self._ours.fileno())
        with self._ours:
            _, descriptors, _, _ = socket.recv_fds(self._ours, 1, 1)
        if not descriptors:
            raise ConnectionResetError("it passed no connection")
        return socket.socket(fileno=descriptors[0])

    def complaints(self) -> str:
        output = os.pread(self._stderr.fileno(), 2000, max(os.fstat(self._stderr.fileno()).st_size - 2000, 0))
        return " ".join(output.decode(errors="replace").strip().splitlines()[-3:])

    def close(self) -> None:
        self._stderr.close()
        self._process.send_signal(signal.SIGHUP)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0.01)
