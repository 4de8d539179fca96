"""The files of known hosts, and whether a host's key is to be trusted."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import asyncssh

from clusterctl.errors import Gone, Unreachable
from clusterctl.ssh.settings import Settings, Strictness

_ALGORITHMS = ("ssh-ed25519", *(f"ecdsa-sha2-nistp{bits}" for bits in (256, 384, 521)), "rsa-sha2-512", "rsa-sha2-256")

Verdict = Literal["trust", "record", "ask", "tolerate", "unknown", "changed"]


@dataclass(frozen=True)
class Trust:
    keys: list[asyncssh.SSHKey]
    authorities: list[asyncssh.SSHKey]
    revoked: list[asyncssh.SSHKey]
    keys_of_port_22: list[asyncssh.SSHKey]

    def verdict(self, key: asyncssh.SSHKey, strictness: Strictness) -> Verdict:
        """On a key that is neither on record for this host nor revoked."""
        if self.keys:
            return "tolerate" if strictness == "no" else "changed"
        if key in self.keys_of_port_22:
            return "trust"
        # Where an authority should vouch for the host, a bare key is no ordinary first contact.
        if strictness == "yes" or (strictness == "unstated" and self.authorities):
            return "unknown"
        return "ask" if strictness == "ask" else "record"

    def algorithms(self, allowed: list[str] | None) -> list[str]:
        """Those that we can verify, then the rest: a host with none of the first must get to show its key."""
        plain = [name for name in (*_ALGORITHMS, "ssh-rsa") if name in (allowed or _ALGORITHMS)]
        trusted = {name.decode() for key in self.keys or self.keys_of_port_22 for name in key.sig_algorithms}
        certified = [f"{name}-cert-v01@openssh.com" for name in _ALGORITHMS] if self.authorities else []
        return certified + sorted(plain, key=lambda name: name not in trusted)


def entry_name(settings: Settings) -> str:
    if settings.host_key_alias:
        return settings.host_key_alias.lower()
    return settings.hostname.lower() if settings.port == 22 else f"[{settings.hostname.lower()}]:{settings.port}"


def public_text(key: asyncssh.SSHKey) -> str:
    return " ".join(key.export_public_key("openssh").decode().split()[:2])


class KnownHosts:
    """Some known_hosts files, parsed once."""

    def __init__(self, own_files: tuple[Path, ...], system_files: tuple[Path, ...]) -> None:
        self.path = own_files[0] if own_files and own_files[0] != Path(os.devnull) else None
        self._entries = asyncssh.SSHKnownHosts()
        self.recorded: list[str] = []
        for path in (*own_files, *system_files):
            self._load(path)

    def _load(self, path: Path) -> None:
        try:
            lines = path.read_text(errors="replace").split("\n")
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            # Going on would make every host look new.
            raise Gone(f"cannot read {path}: {error.strerror}", "Check its permissions.") from None
        for line in lines:
            with contextlib.suppress(ValueError):  # OpenSSH too skips a line that it cannot read.
                self._entries.load(_normalized(line))

    def trust_in(self, settings: Settings) -> Trust:
        # Given a port, asyncssh would take the entry for port 22 as this host's own, though it may be another's.
        keys, authorities, revoked = self._entries_for(entry_name(settings))
        if settings.port == 22 or settings.host_key_alias:
            return Trust(keys, authorities, revoked, [])
        near, more_authorities, more_revoked = self._entries_for(settings.hostname.lower())
        return Trust(keys, authorities or more_authorities, revoked + more_revoked, near)

    def _entries_for(self, name: str) -> list[list[asyncssh.SSHKey]]:
        return [list(keys) for keys in self._entries.match(name, "", None)[:3]]

    def record(self, settings: Settings, key: asyncssh.SSHKey) -> None:
        name = entry_name(settings)
        if key in self.trust_in(settings).keys:
            return  # Another connection to the same host was quicker.
        if self.path:
            self._append(self.path, name, key, settings)
        self._entries.load(f"{name} {public_text(key)}")

    def _append(self, path: Path, name: str, key: asyncssh.SSHKey, settings: Settings) -> None:
        from clusterctl.node.modules.accounts.known_hosts import hashed  # Slow to import, and seldom needed.

        line = f"{hashed(name, os.urandom(20)) if settings.hashes_known_hosts else name} {public_text(key)}\n"
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with path.open("ab+") as file:
                size = file.seek(0, os.SEEK_END)
                ends_mid_line = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write((("\n" if ends_mid_line else "") + line).encode())
        except OSError as error:
            fix = "Make it writable, or name another file with 'ssh: {known_hosts: FILE}' in the inventory."
            raise Unreachable(f"cannot record the host key in {path}: {error.strerror}", fix) from None
        self.recorded.append(settings.login.alias or settings.login.address)


def _normalized(line: str) -> str:
    """asyncssh drops a line whose comment is not ASCII, and minds the case of names. Either makes a host look new."""
    words = line.split()
    marker = [words.pop(0)] if words and words[0].startswith("@") else []
    names = [each if each.startswith("|") else each.lower() for each in words[:1]]
    return " ".join([*marker, *names, *words[1:3]])
