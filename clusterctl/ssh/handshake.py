"""One attempt to log in."""

import asyncio
import socket
from dataclasses import replace
from typing import Any

import asyncssh
from asyncssh.encryption import get_encryption_algs
from asyncssh.kex import get_kex_algs
from asyncssh.mac import get_mac_algs

from clusterctl.errors import Gone, Unreachable
from clusterctl.ssh import failures
from clusterctl.ssh.client import Client
from clusterctl.ssh.connection import SshConnection
from clusterctl.ssh.host_keys import KnownHosts, Trust
from clusterctl.ssh.identities import Identities
from clusterctl.ssh.lab_socket import connect_in_lab
from clusterctl.ssh.proxy import Proxy
from clusterctl.ssh.settings import Settings

# OpenSSL runs AES-GCM several times faster than asyncssh's default, ChaCha20.
_FAST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")


async def log_in(
    settings: Settings,
    tunnel: SshConnection | None,
    known: KnownHosts,
    identities: Identities,
    is_jump: bool,
    forwards_agent: bool,
    trust: Trust | None = None,
) -> SshConnection:
    if not settings.methods:
        raise Gone("your SSH settings leave no way to log in", "Look at PreferredAuthentications.")
    trust, deadline = trust or known.trust_in(settings), asyncio.timeout(settings.connect_timeout)
    client = Client(settings, trust, identities, is_jump, deadline)
    proxy = Proxy(settings.proxy_command) if settings.proxy_command else None
    link: socket.socket | None = None
    try:
        async with deadline:
            if proxy:
                link = await proxy.socket(settings.proxy_passes_socket)
            elif settings.login.lab_socket and not tunnel:
                link = await connect_in_lab(settings.login)
            # After the link, so that a stale lab inventory is reported as that and not as a missing key.
            await identities.for_host(settings)
            options = _options(settings, trust)
            options.update(
                sock=link, tunnel=tunnel and tunnel.native, agent_forwarding=forwards_agent and settings.agent
            )
            native = await asyncssh.connect(settings.hostname, settings.port, client_factory=lambda: client, **options)
    except BaseException as error:
        too_many = "Too many authentication failures" in str(error)
        was_refused = too_many or isinstance(error, asyncssh.PermissionDenied)
        client.settle(got_in=False)
        proxy_output = proxy.complaints() if proxy else None
        if link:
            link.close()
        if proxy:
            proxy.close()
        if was_refused:
            raise failures.login_failure(client, settings, identities.locked(settings), too_many) from None
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            if trust.keys and trust.authorities and not client.verdict and "revoked" not in str(error):
                # As with ssh, a certificate that is of no use leaves the host's own key, which is on record.
                keys_only = replace(trust, authorities=[])
                return await log_in(settings, tunnel, known, identities, is_jump, forwards_agent, keys_only)
            raise failures.host_key_failure(error, client, settings, known.path) from None
        if isinstance(error, OSError | ValueError | asyncssh.Error):
            raise failures.network_failure(error, settings, proxy_output) from None
        raise
    client.settle(got_in=True)
    connection = SshConnection(native, settings.user, client.sent_password, proxy.close if proxy else lambda: None)
    connection.is_suspect = client.verdict == "tolerate"
    if connection.is_suspect and forwards_agent:
        connection.close()
        raise Gone("the host key has changed, so your agent is not forwarded", "Forget the old key, if you know why.")
    if client.verdict == "record" and (key := native.get_server_host_key()):
        try:
            known.record(settings, key)
        except Unreachable as error:
            if settings.strictness == "unstated":  # Every later login would be a first one.
                connection.close()
                raise
            identities.passwords.asker.warn(error.problem)
    return connection


def _options(settings: Settings, trust: Trust) -> dict[str, Any]:
    def usable(kind: str, ours: Any) -> list[str]:
        return [name for name in settings.algorithms.get(kind, ()) if name.encode() in ours]

    ciphers = sorted(usable("ciphers", get_encryption_algs()), key=lambda name: name not in _FAST_CIPHERS)
    return {
        "config": None,
        "username": settings.user,
        "family": settings.family,
        "local_addr": settings.bind_address and (settings.bind_address, 0),
        "env": settings.environment,
        "client_keys": None,  # The client hands them over.
        "agent_path": None,
        "preferred_auth": list(settings.methods),
        # The client judges the others. Given those, asyncssh 2.25 would not let a host show a key of another type.
        "known_hosts": ([], [], trust.revoked),
        "host_key_alias": settings.host_key_alias,
        "server_host_key_algs": trust.algorithms(settings.algorithms.get("hostkeyalgorithms")),
        "gss_host": None,
        "x509_trusted_certs": None,
        "encryption_algs": ciphers or f"^{','.join(_FAST_CIPHERS)}",
        "kex_algs": usable("kexalgorithms", get_kex_algs()) or (),
        "mac_algs": usable("macs", get_mac_algs()) or (),
        "compression_algs": ["none"],
        "keepalive_interval": settings.keepalive[0],
        "keepalive_count_max": settings.keepalive[1],
    }
