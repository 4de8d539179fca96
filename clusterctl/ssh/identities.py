"""The keys that we log in with, loaded once however many nodes there are."""

import contextlib
import os
from pathlib import Path

import asyncssh

from clusterctl.errors import Unreachable

_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")


class Identities:
    def __init__(self) -> None:
        self._agent: asyncssh.SSHAgentClient | None = None
        self._loaded: dict[Path | None, list[asyncssh.SSHKeyPair]] = {}

    async def for_key(self, key: Path | None) -> list[asyncssh.SSHKeyPair]:
        if key not in self._loaded:
            self._loaded[key] = await (self._named(key) if key else self._default())
        return self._loaded[key]

    async def _named(self, path: Path) -> list[asyncssh.SSHKeyPair]:
        try:
            return _load(path)
        except OSError as error:
            problem = f"cannot read the key {path}: {error.strerror}"
            raise Unreachable(problem, "Check 'key' under 'ssh' in the inventory.") from None
        except ValueError as error:
            reason = str(error)
        held = await self._in_agent()
        with contextlib.suppress(OSError, ValueError):
            public = asyncssh.read_public_key(path if path.suffix == ".pub" else f"{path}.pub")
            held = [pair for pair in held if pair.key_public_data == public.public_data]
        if not held:
            fix = f"If it has a passphrase, hand it to your agent: ssh-add {path}"
            raise Unreachable(f"cannot use the key {path}: {reason}", fix)
        return held

    async def _default(self) -> list[asyncssh.SSHKeyPair]:
        pairs = await self._in_agent()
        for name in _DEFAULT_KEYS:
            with contextlib.suppress(OSError, ValueError):  # Missing, or locked and so left to the agent.
                pairs += _load(Path.home() / ".ssh" / name)
        if not pairs:
            fix = "Add one to your agent with ssh-add, or name one with 'ssh: {key: FILE}' in the inventory."
            raise Unreachable("there is no SSH key to log in with", fix)
        return list({pair.public_data: pair for pair in pairs}.values())

    async def _in_agent(self) -> list[asyncssh.SSHKeyPair]:
        if not (agent_path := os.environ.get("SSH_AUTH_SOCK")):
            return []
        try:
            self._agent = self._agent or await asyncssh.connect_agent(agent_path)
            return list(await self._agent.get_keys())
        except (OSError, ValueError, asyncssh.Error):
            return []

    def close(self) -> None:
        if self._agent:
            self._agent.close()


def _load(path: Path) -> list[asyncssh.SSHKeyPair]:
    return list(asyncssh.load_keypairs([str(path)]))


def generate_key_pair() -> tuple[bytes, bytes]:
    """A new private key and its public half, in OpenSSH's formats."""
    key = asyncssh.generate_private_key("ssh-ed25519")
    return key.export_private_key("openssh"), key.export_public_key("openssh")
