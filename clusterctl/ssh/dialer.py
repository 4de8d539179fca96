"""Opening connections: by which way, how many at a time, and how often to try."""

import asyncio
import contextlib
import itertools
import os
import random
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path

from clusterctl.errors import BadInput, Gone, Unreachable
from clusterctl.inventory.login import Login
from clusterctl.ssh.config import SshConfig
from clusterctl.ssh.connection import Connection, SshConnection
from clusterctl.ssh.failures import Dropped, LoginRefused, Mistyped
from clusterctl.ssh.handshake import log_in
from clusterctl.ssh.host_keys import KnownHosts, public_text
from clusterctl.ssh.identities import Identities
from clusterctl.ssh.programs import exit_of, local_connection, openssh_connection
from clusterctl.ssh.prompts import Passwords
from clusterctl.ssh.settings import Settings

MAX_HANDSHAKES = 32
# A stock sshd begins to drop connections when 10 have not yet logged in.
MAX_HANDSHAKES_A_SERVER = 8
_TRIES_WHEN_DROPPED = 6
_MAX_JUMPS = 10
_FOR_COMMANDS = ("-T", "-x", "-oBatchMode=yes", "-oRemoteCommand=none", "-oClearAllForwardings=yes")


class Dialer:
    """Holds what connections share: settings, keys, passwords, known hosts and jump hosts."""

    def __init__(self, config: SshConfig | None = None, passwords: Passwords | None = None) -> None:
        self.config = config or SshConfig()
        self.passwords = passwords or Passwords()
        self._identities = Identities(self.passwords)
        self._known_hosts: dict[Hashable, KnownHosts] = {}
        self._keys_seen: dict[Login, str] = {}
        self._logged_in_by_password: set[Login] = set()
        self._handshakes = asyncio.Semaphore(MAX_HANDSHAKES)
        self._at_server: defaultdict[Hashable, asyncio.Semaphore]
        self._at_server = defaultdict(lambda: asyncio.Semaphore(MAX_HANDSHAKES_A_SERVER))
        self._jumps: dict[Login, asyncio.Task[SshConnection]] = {}
        self._open: list[SshConnection] = []

    async def connect(self, login: Login) -> Connection:
        connection = await self._log_in(login)
        if isinstance(connection, SshConnection):
            connection.log_in_again = lambda: self._connect(self._route(login), forwards_agent=login.forwards_agent)
        return connection

    async def _log_in(self, login: Login) -> Connection:
        if login.unresolved:
            fix = "State that in the inventory, or name the Vault password's file in $ANSIBLE_VAULT_PASSWORD_FILE."
            raise Gone(f"it is not known how to reach it: {login.unresolved}", fix)
        if login.is_local:
            return local_connection(Path.home())
        route = self._route(login)
        if not any(each.needs_openssh for each in route) and not await self._has_open_master(route):
            try:
                return await self._connect(route, forwards_agent=login.forwards_agent)
            except LoginRefused:
                if not any(map(_openssh_has_more_ways, route)):
                    raise
        argv = self.openssh_argv(login, *_FOR_COMMANDS, "-A" if login.forwards_agent else "-a")
        async with self._at_server["openssh"]:
            return await openssh_connection(argv, route[0].user)

    def _route(self, login: Login) -> list[Settings]:
        """The node, then its jump hosts from the last to the first."""
        try:
            route = [self.config.settings(login)]
            while route[-1].jump and len(route) <= _MAX_JUMPS:
                route.append(self.config.settings(route[-1].jump))
        except BadInput as error:
            raise Gone(error.problem, error.fix) from None
        if route[-1].jump:
            raise Gone("its jump hosts go round in a circle", "Give the first of them 'ProxyJump none'.")
        return route

    def openssh_argv(self, login: Login, *options: str) -> list[str]:
        settings = self.config.settings(login)
        ours = [f"-oConnectTimeout={settings.connect_timeout:.0f}", f"-oServerAliveInterval={settings.keepalive[0]}"]
        ours += ["-oStrictHostKeyChecking=accept-new"] if settings.strictness == "unstated" else []
        files = " ".join('"' + str(path).replace("%", "%%") + '"' for path in settings.known_hosts)
        ours += [f"-oUserKnownHostsFile={files}"] if files else []
        hops = [
            f"{each.user}@[{each.login.alias or each.login.address}]:{each.port}" for each in self._route(login)[1:]
        ]
        return self.config.ssh_argv(login, *options, *ours, *(["-J", ",".join(reversed(hops))] if login.jump else []))

    async def _has_open_master(self, route: list[Settings]) -> bool:
        """Where a login needs a second factor, people keep one open with ControlMaster."""
        for settings in route:
            if settings.control_folder and _has_a_socket(settings.control_folder):
                status, _ = await exit_of(self.config.ssh_argv(settings.login, "-O", "check"))
                if status == 0:
                    return True
        return False

    async def _connect(
        self, route: list[Settings], is_jump: bool = False, forwards_agent: bool = False
    ) -> SshConnection:
        settings = route[0]
        tunnel = await self._jump(route[1:]) if route[1:] else None
        if tunnel and tunnel.is_suspect:
            raise Gone("the host key of its jump host has changed", "Forget the old key, if you know why.")
        # A ProxyCommand may well log in to one bastion for each node.
        server = "proxy" if settings.proxy_command else (settings.jump, settings.hostname, settings.port)
        for attempt in itertools.count(1):
            try:
                async with self._at_server[server], self._handshakes:
                    questions = self.passwords.questions_asked
                    known = self._known(settings)
                    connection = await log_in(settings, tunnel, known, self._identities, is_jump, forwards_agent)
                break
            except Mistyped as error:
                self.passwords.asker.warn(error.problem)
            except (Gone, LoginRefused):
                raise
            except Unreachable as error:
                # While a question waits for its answer, every other handshake waits too, and may time out.
                was_held_up = self.passwords.questions_asked != questions
                if attempt >= max(settings.attempts, _TRIES_WHEN_DROPPED * (was_held_up or isinstance(error, Dropped))):
                    raise
            await asyncio.sleep(random.uniform(0.1, min(2**attempt / 4, 4)) if settings.attempts == 1 else 1)
        self._open = [*(other for other in self._open if not other.is_closed), connection]
        if key := connection.native.get_server_host_key():
            self._keys_seen[settings.login] = public_text(key)
        if connection.used_password:
            self._logged_in_by_password.add(settings.login)
        return connection

    async def _jump(self, route: list[Settings]) -> SshConnection:
        """One connection, shared by all who go through it."""
        login = route[0].login
        attempt = self._jumps.get(login)
        if attempt is None or (attempt.done() and (attempt.exception() or attempt.result().is_closed)):
            attempt = self._jumps[login] = asyncio.create_task(self._connect(route, is_jump=True))
        try:
            return await asyncio.shield(attempt)
        except Unreachable as error:
            raise type(error)(f"the jump host {login.address}: {error.problem}", error.fix) from None

    def _known(self, settings: Settings) -> KnownHosts:
        if (files := (settings.known_hosts, settings.system_known_hosts)) not in self._known_hosts:
            self._known_hosts[files] = KnownHosts(*files)
        return self._known_hosts[files]

    def host_keys(self, login: Login) -> list[str]:
        """The keys on record for this machine, and the one that it was let in with."""
        with contextlib.suppress(BadInput, Unreachable):
            settings = self.config.settings(login)
            on_record = map(public_text, self._known(settings).trust_in(settings).keys)
            return sorted({*on_record, *filter(None, [self._keys_seen.get(login)])})
        return []

    def key_to_install(self, login: Login) -> str | None:
        """The user's public key, if the login took a password."""
        needs_one = login in self._logged_in_by_password
        return self._identities.own_public_key(self.config.settings(login)) or "" if needs_one else None

    def newly_recorded(self) -> dict[Path, list[str]]:
        recorded: defaultdict[Path, list[str]] = defaultdict(list)
        for known in self._known_hosts.values():
            if known.path and known.recorded:
                recorded[known.path] += known.recorded
        return recorded

    def close(self) -> None:
        for connection in reversed(self._open):
            connection.close()
        self._identities.close()


def _has_a_socket(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        return any(path.is_socket() for path in folder.iterdir())
    return False


def _openssh_has_more_ways(settings: Settings) -> bool:
    """A hardware key, or a Kerberos ticket."""
    has_ticket = "KRB5CCNAME" in os.environ or os.path.exists(f"/tmp/krb5cc_{os.getuid()}")
    has_hardware_key = any(path.name.endswith("_sk") and path.exists() for path in settings.key_files)
    return has_hardware_key or (has_ticket and settings.tries_kerberos)
