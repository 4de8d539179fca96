"""Trust on first use: a new host's key is recorded, and a different one is refused ever after."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import asyncssh

from clusterctl.errors import Unreachable
from clusterctl.inventory.login import Login

_SYSTEM_FILE = Path("/etc/ssh/ssh_known_hosts")
_ALGORITHMS = ("ssh-ed25519", *(f"ecdsa-sha2-nistp{bits}" for bits in (256, 384, 521)), "rsa-sha2-512", "rsa-sha2-256")


@dataclass(frozen=True)
class Trust:
    keys: list[asyncssh.SSHKey]
    authorities: list[asyncssh.SSHKey]
    revoked: list[asyncssh.SSHKey]

    @property
    def is_new_host(self) -> bool:
        return not self.keys and not self.authorities

    def algorithms(self) -> list[str]:
        """Those that we can verify, then the rest: a host with none of the first must get to show its key."""
        trusted = {name.decode() for key in self.keys for name in key.sig_algorithms}
        certified = [f"{name}-cert-v01@openssh.com" for name in _ALGORITHMS] if self.authorities else []
        return certified + sorted(_ALGORITHMS, key=lambda name: name not in trusted)


def entry_name(login: Login) -> str:
    host = login.address.lower()
    return host if login.port == 22 else f"[{host}]:{login.port}"


def public_text(key: asyncssh.SSHKey) -> str:
    return " ".join(key.export_public_key("openssh").decode().split()[:2])


class KnownHosts:
    """One known_hosts file, parsed once. Without a file of the inventory's own, the user's and the system's."""

    def __init__(self, own_file: Path | None) -> None:
        self.path = own_file or Path.home() / ".ssh" / "known_hosts"
        self._entries = asyncssh.SSHKnownHosts()
        self.recorded: list[str] = []
        for path in [self.path] if own_file else [self.path, _SYSTEM_FILE]:
            self._load(path)

    def _load(self, path: Path) -> None:
        try:
            lines = path.read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return
        except OSError as error:
            # Going on would make every host look new.
            raise Unreachable(f"cannot read {path}: {error.strerror}", "Check its permissions.") from None
        for line in lines:
            with contextlib.suppress(ValueError):  # OpenSSH too skips a line that it cannot read.
                self._entries.load(line)

    def trust_in(self, login: Login) -> Trust:
        # With a port, asyncssh would fall back to the entry for port 22, which may be another machine's.
        keys, authorities, revoked, *_ = self._entries.match(entry_name(login), "", None)
        return Trust(list(keys), list(authorities), list(revoked))

    def record(self, login: Login, key: asyncssh.SSHKey) -> None:
        line = f"{entry_name(login)} {public_text(key)}\n"
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.path.open("ab+") as file:
                size = file.seek(0, os.SEEK_END)
                ends_mid_line = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write((("\n" if ends_mid_line else "") + line).encode())
        except OSError as error:
            fix = "Make it writable, or name another file with 'ssh: {known_hosts: FILE}' in the inventory."
            raise Unreachable(f"cannot record the host key in {self.path}: {error.strerror}", fix) from None
        self._entries.load(line)
        self.recorded.append(login.address)
