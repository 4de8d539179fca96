"""Opening connections, and saying plainly why one could not be opened."""

import asyncio
import errno
import socket
from collections import defaultdict
from pathlib import Path

import asyncssh

from clusterctl.errors import Unreachable
from clusterctl.inventory.login import Login
from clusterctl.ssh.connection import Connection
from clusterctl.ssh.host_keys import KnownHosts, Trust, public_text
from clusterctl.ssh.identities import Identities
from clusterctl.ssh.lab_socket import connect_in_lab

MAX_HANDSHAKES = 32
# Four unanswered keepalives end a connection, so a silent peer is noticed in 20 s.
KEEPALIVE_SECONDS = 5
# OpenSSL runs AES-GCM several times faster than asyncssh's default, ChaCha20.
_CIPHER_PREFERENCE = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"


class _Client(asyncssh.SSHClient):
    def __init__(self, trust: Trust) -> None:
        self._trust = trust

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        # asyncssh asks this about a changed key as well as about a new one.
        return self._trust.is_new_host


class Dialer:
    """Holds what connections share: keys, known hosts and jump hosts."""

    def __init__(self) -> None:
        self._identities = Identities()
        self._loading_keys = asyncio.Lock()
        self._known_hosts: dict[Path | None, KnownHosts] = {}
        self._certified: dict[Login, list[asyncssh.SSHKey]] = {}
        self._handshakes = asyncio.Semaphore(MAX_HANDSHAKES)
        self._jumps: dict[Login, asyncio.Task[asyncssh.SSHClientConnection]] = {}
        self._open: list[asyncssh.SSHClientConnection] = []

    async def connect(self, login: Login) -> Connection:
        return Connection(await self._connect(login))

    def host_keys(self, login: Login) -> list[str]:
        """The keys on record for this machine, and one that a trusted authority vouched for."""
        keys = self._known(login).trust_in(login).keys + self._certified.get(login, [])
        return sorted({public_text(key) for key in keys})

    def newly_recorded(self) -> dict[Path, list[str]]:
        recorded = defaultdict(list)
        for known in self._known_hosts.values():
            for address in known.recorded:
                recorded[known.path].append(address)
        return recorded

    def _known(self, login: Login) -> KnownHosts:
        if login.known_hosts not in self._known_hosts:
            self._known_hosts[login.known_hosts] = KnownHosts(login.known_hosts)
        return self._known_hosts[login.known_hosts]

    async def _connect(self, login: Login) -> asyncssh.SSHClientConnection:
        tunnel = await self._jump(login.jump) if login.jump else None
        async with self._handshakes:
            try:
                async with asyncio.timeout(login.connect_timeout or 15):
                    return await self._handshake(login, tunnel)
            except (OSError, ValueError, asyncssh.Error) as error:
                raise _explain(error, login, self._known(login).path) from None

    async def _handshake(
        self, login: Login, tunnel: asyncssh.SSHClientConnection | None
    ) -> asyncssh.SSHClientConnection:
        # First, so that a stale lab inventory is reported as that and not as a missing key.
        lab_connection = await connect_in_lab(login) if login.lab_socket and not tunnel else None
        try:
            async with self._loading_keys:
                identities = await self._identities.for_key(login.key)
            known = self._known(login)
            trust = known.trust_in(login)
            connection = await asyncssh.connect(
                login.address,
                login.port,
                sock=lab_connection,
                tunnel=tunnel,
                config=None,
                username=login.user,
                client_keys=identities,
                client_factory=lambda: _Client(trust),
                known_hosts=(trust.keys, trust.authorities, trust.revoked),
                server_host_key_algs=trust.algorithms(),
                preferred_auth="publickey",
                agent_path=None,
                gss_host=None,
                x509_trusted_certs=None,
                encryption_algs=_CIPHER_PREFERENCE,
                compression_algs=["none"],
                keepalive_interval=KEEPALIVE_SECONDS,
            )
        except BaseException:
            if lab_connection:
                lab_connection.close()
            raise
        self._open = [*(other for other in self._open if not other.is_closed()), connection]
        key = connection.get_server_host_key()
        assert key, "only GSS key exchange, which is off, goes without one"
        if trust.is_new_host:
            known.record(login, key)
        elif trust.authorities:
            self._certified[login] = [key]
        return connection

    async def _jump(self, login: Login) -> asyncssh.SSHClientConnection:
        attempt = self._jumps.get(login)
        if attempt is None or (attempt.done() and (attempt.exception() or attempt.result().is_closed())):
            attempt = self._jumps[login] = asyncio.create_task(self._connect(login))
        try:
            return await asyncio.shield(attempt)
        except Unreachable as error:
            raise Unreachable(f"the jump host {login.address}: {error.problem}", error.fix) from None

    def close(self) -> None:
        for connection in reversed(self._open):
            connection.close()
        self._identities.close()


def _explain(error: Exception, login: Login, known_hosts: Path) -> Unreachable:
    if isinstance(error, asyncssh.HostKeyNotVerifiable):
        entry = "ADDRESS" if login.port == 22 else f"'[ADDRESS]:{login.port}'"
        return Unreachable(
            f"the host key has changed, or is revoked: it is not the one trusted in {known_hosts}",
            "Someone may be intercepting the connection. If you know that the machine was reinstalled, "
            f"forget the old key: ssh-keygen -f {known_hosts} -R {entry}",
        )
    if isinstance(error, asyncssh.PermissionDenied):
        offered = f"the key {login.key}" if login.key else "your agent's and default keys"
        return Unreachable(
            f"the login as '{login.user}' was refused with {offered}",
            "Check 'user' and 'key' under 'ssh' in the inventory, or install your key with ssh-copy-id.",
        )
    if isinstance(error, socket.gaierror):
        return Unreachable("the name does not resolve", "Check its spelling, or give the IP address.")
    if isinstance(error, TimeoutError):
        return Unreachable(
            f"no answer on port {login.port} within {login.connect_timeout or 15:g} s",
            "Check that the machine is on, and that no firewall or missing VPN is in the way.",
        )
    code = getattr(error, "errno", None)
    if code == errno.ECONNREFUSED or "Connection refused" in str(error):
        fix = "Check that sshd runs there, and 'port' under 'ssh' in the inventory."
        return Unreachable(f"the connection to port {login.port} was refused", fix)
    if code in (errno.EHOSTUNREACH, errno.ENETUNREACH):
        return Unreachable("there is no route to it", "Check its address, and that the machine is on.")
    return Unreachable(f"SSH failed: {error}", f"See whether 'ssh -v -p {login.port}' reaches it.")
