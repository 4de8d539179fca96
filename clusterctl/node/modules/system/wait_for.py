from __future__ import annotations

import contextlib
import ipaddress
import os
import re
import socket
import struct
import time
from pathlib import Path
from typing import Callable, Literal, Pattern, get_args

from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

TcpState = Literal["ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"]

_TCP_STATES = {name: number for number, name in enumerate(get_args(TcpState), 1)}  # As the kernel numbers them.
_KEPT_BYTES = 1024 * 1024
_SHORTEST_PAUSE_SECONDS = 0.05


@module(check=False)
def wait_for(
    task: Task,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    path: str | None = None,
    search_regex: str | None = None,
    state: Literal["started", "present", "stopped", "absent", "drained"] = "started",
    delay: int = 0,
    sleep: int = 1,
    timeout: int = 300,
    connect_timeout: int = 5,
    active_connection_states: list[TcpState] | None = None,
    exclude_hosts: list[str] | None = None,
    msg: str | None = None,
) -> Result:
    """Wait for a port, a file, some text in either, or only for time to pass.

    It looks at least once, even if `delay` has used up the `timeout`.
    """
    if port and path:
        raise Failed("give either 'port' or 'path'")
    if (path and state == "stopped") or (not port and state == "drained"):
        raise Failed(f"the state '{state}' is for a port")
    if exclude_hosts is not None and state != "drained":
        raise Failed("'exclude_hosts' is for the state 'drained'")
    if min(delay, sleep, timeout, connect_timeout) < 0 or not 0 <= (port or 0) < 65536:
        raise Failed("times must not be negative, and a port is at most 65535")
    try:
        pattern = None if search_regex is None else re.compile(os.fsencode(search_regex), re.MULTILINE)
    except re.error as error:
        raise Failed(f"'search_regex' is not a regular expression: {error}") from None
    started = time.monotonic()
    deadline = started + timeout
    file = task.path(path) if path else None
    result: Result = {"match_groups": [], "match_groupdict": {}}

    def until(goal: str, reached: Callable[[], object]) -> None:
        task.report(f"waiting for {goal}")
        while not reached():
            if (left := deadline - time.monotonic()) <= 0:
                raise Failed(msg or f"waited {timeout} s for {goal}", elapsed=int(time.monotonic() - started))
            time.sleep(min(max(sleep, _SHORTEST_PAUSE_SECONDS), left))

    time.sleep(delay)
    if file and state == "absent":
        until(f"{file} to be gone", lambda: not os.path.exists(file))
    elif file and pattern:
        until(f"'{search_regex}' in {file}", lambda: _search_file(file, pattern, result))
    elif file:
        until(f"{file} to exist", file.exists)
    elif port and state == "drained":
        states = {_TCP_STATES[name] for name in active_connection_states or _TCP_STATES}
        local, excluded = _addresses([host]), _addresses(exclude_hosts or [])
        until(f"the connections to {host}:{port} to end", lambda: not _is_in_use(local, port, states, excluded))
    elif port and state in ("stopped", "absent"):
        until(f"{host}:{port} to close", lambda: not _answers(host, port, None, connect_timeout, deadline))
    elif port:
        goal = f"'{search_regex}' from {host}:{port}" if pattern else f"{host}:{port} to open"
        until(goal, lambda: _answers(host, port, pattern, min(connect_timeout, timeout), deadline))
    else:
        task.report(f"waiting for {timeout} s")
        time.sleep(timeout)
    result.update(state=state, port=port, search_regex=search_regex, path=file and str(file))
    return {
        "changed": False,
        "elapsed": int(time.monotonic() - started),
        **result,
        **(summary_of(file) if file else {}),
    }


def _search_file(path: Path, pattern: Pattern[bytes], result: Result) -> bool:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if match := pattern.search(path.read_bytes()):
            result["match_groups"] = [_text(group) for group in match.groups()]
            result["match_groupdict"] = {name: _text(group) for name, group in match.groupdict().items()}
            return True
    return False


def _text(group: bytes | None) -> str | None:
    return None if group is None else group.decode(errors="replace")


def _answers(host: str, port: int, pattern: Pattern[bytes] | None, connect_timeout: int, deadline: float) -> bool:
    with contextlib.suppress(OSError, UnicodeError), socket.create_connection(
        (host, port), max(connect_timeout, 1)
    ) as connection:
        received = b""
        while pattern and not pattern.search(received):
            if received and time.monotonic() > deadline:
                return False
            connection.settimeout(max(deadline - time.monotonic(), _SHORTEST_PAUSE_SECONDS))
            if not (data := connection.recv(65536)):
                return False
            received = received[-_KEPT_BYTES:] + data
        return True
    return False


def _addresses(hosts: list[str]) -> set[str]:
    try:
        return {_plain(str(found[4][0])) for host in hosts for found in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        raise Failed(f"cannot find the address of {' or '.join(hosts)}") from None


def _plain(address: str | bytes) -> str:
    parsed = ipaddress.ip_address(address.partition("%")[0] if isinstance(address, str) else address)
    return str(getattr(parsed, "ipv4_mapped", None) or parsed)


def _is_in_use(local: set[str], port: int, states: set[int], excluded: set[str]) -> bool:
    tables = [Path("/proc/net/tcp"), *Path("/proc/net").glob("tcp6")]
    for line in (line for table in tables for line in table.read_text().splitlines()[1:]):
        _, near, far, state = line.split()[:4]
        (address, its_port), (peer, _) = _endpoint(near), _endpoint(far)
        is_ours = its_port == port and local & {address, "0.0.0.0", "::"}
        if is_ours and int(state, 16) in states and peer not in excluded:
            return True
    return False


def _endpoint(written: str) -> tuple[str, int]:
    """The kernel prints an address as 32-bit numbers in the machine's own byte order."""
    address, port = written.split(":")
    return _plain(b"".join(struct.pack("=I", int(word, 16)) for word in re.findall(".{8}", address))), int(port, 16)
