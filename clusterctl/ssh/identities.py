"""The keys that we log in with, loaded once however many nodes there are."""

import asyncio
import contextlib
import copy
import os
from dataclasses import dataclass
from pathlib import Path

import asyncssh

from clusterctl.errors import Gone
from clusterctl.ssh.host_keys import public_text
from clusterctl.ssh.prompts import Passwords
from clusterctl.ssh.settings import Settings

_PASSPHRASE_TRIES = 3


@dataclass
class _KeyFile:
    path: Path
    public: asyncssh.SSHKey | None
    pairs: list[asyncssh.SSHKeyPair]  # Empty while it is locked.
    is_locked: bool = False
    was_asked_for: bool = False


class Identities:
    def __init__(self, passwords: Passwords) -> None:
        self.passwords = passwords
        self._agents: list[asyncssh.SSHAgentClient] = []
        self._held: dict[str | None, list[asyncssh.SSHKeyPair]] = {None: []}
        self._files: dict[Path, _KeyFile] = {}
        self._certificates: dict[Path, list[asyncssh.SSHCertificate]] = {}
        self._loading = asyncio.Lock()

    async def for_host(self, settings: Settings) -> list[asyncssh.SSHKeyPair]:
        """In the order to offer them. The inventory's key comes first, since a server takes only a few offers."""
        named = settings.login.key
        if named and not os.access(named, os.R_OK):
            raise Gone(f"cannot read the key {named}", "Check its path and permissions, as the inventory gives it.")
        files = [self._file(path) for path in settings.key_files]
        if named and not files[0].public and not files[0].is_locked:
            raise Gone(f"{named} is not an SSH key", "Give the private key's file.")
        held = await self._in_agent(settings.agent)
        wanted = {file.public.public_data for file in files if file.public}
        pairs = [pair for file in files if file.path == named for pair in file.pairs]
        pairs += [pair for pair in held if pair.key_public_data in wanted]
        pairs += [pair for file in files for pair in file.pairs]
        pairs += [] if settings.identities_only else held
        certified = self._certified(settings, pairs)
        return list({pair.public_data: pair for pair in (*certified, *pairs)}.values())

    def _certified(self, settings: Settings, pairs: list[asyncssh.SSHKeyPair]) -> list[asyncssh.SSHKeyPair]:
        certified = []
        for path in (*settings.certificate_files, *(Path(f"{each}-cert.pub") for each in settings.key_files)):
            if path not in self._certificates:
                self._certificates[path] = []
                with contextlib.suppress(OSError, ValueError):
                    self._certificates[path] = [asyncssh.read_certificate(path)]
            for certificate in self._certificates[path]:
                for pair in [pair for pair in pairs if pair.key_public_data == certificate.key.public_data][:1]:
                    certified.append(with_certificate := copy.copy(pair))
                    with_certificate.set_certificate(certificate)
        return certified

    def _file(self, path: Path) -> _KeyFile:
        if path not in self._files:
            self._files[path] = file = _KeyFile(path, None, [])
            try:
                _unlock(file, None)
            except OSError:
                return file
            except ValueError as error:
                file.is_locked = "assphrase" in str(error)
            for candidate in () if file.public else (Path(f"{path}.pub"), path):
                with contextlib.suppress(OSError, ValueError):
                    file.public = file.public or asyncssh.read_public_key(candidate)
        return self._files[path]

    def locked(self, settings: Settings) -> list[Path]:
        """Those that the agent does not hold either."""
        held = {pair.key_public_data for pair in self._held.get(settings.agent, [])}
        files = (file for file in map(self._file, settings.key_files) if file.is_locked)
        return [file.path for file in files if not (file.public and file.public.public_data in held)]

    def unlock_one(self, settings: Settings) -> bool:
        """Asks for a passphrase that has not been asked for. Whether that gave a key."""
        for file in map(self._file, self.locked(settings) if settings.may_ask else ()):
            for _ in range(0 if file.was_asked_for else _PASSPHRASE_TRIES):
                file.was_asked_for = True
                if not (passphrase := self.passwords.ask(f"Passphrase for {file.path}: ")):
                    break
                with contextlib.suppress(OSError, ValueError):
                    _unlock(file, passphrase)
                    return True
        return False

    def own_public_key(self, settings: Settings) -> str | None:
        """The one that a later login would offer first."""
        publics = [self._file(path).public for path in settings.key_files]
        for pair in self._held.get(settings.agent, []):
            with contextlib.suppress(ValueError):
                publics.append(asyncssh.public_key.decode_ssh_public_key(pair.key_public_data))
        return next((public_text(key) for key in publics if key), None)

    async def _in_agent(self, path: str | None) -> list[asyncssh.SSHKeyPair]:
        async with self._loading:
            if path and path not in self._held:
                self._held[path] = []
                with contextlib.suppress(OSError, ValueError, asyncssh.Error):
                    self._agents.append(agent := await asyncssh.connect_agent(path))
                    self._held[path] = list(await agent.get_keys())
        return self._held.get(path, [])

    def close(self) -> None:
        for agent in self._agents:
            agent.close()


def _unlock(file: _KeyFile, passphrase: str | None) -> None:
    # The check takes 130 ms for an RSA key, and guards only against keys from strangers.
    key = asyncssh.read_private_key(file.path, passphrase, unsafe_skip_rsa_key_validation=True)
    if key.algorithm.startswith(b"sk-"):
        raise ValueError("a hardware key is for the agent or for OpenSSH itself")
    file.public, file.pairs, file.is_locked = key.convert_to_public(), list(asyncssh.load_keypairs([key])), False


def generate_key_pair() -> tuple[bytes, bytes]:
    """A new private key and its public half, in OpenSSH's formats."""
    key = asyncssh.generate_private_key("ssh-ed25519")
    return key.export_private_key("openssh"), key.export_public_key("openssh")
