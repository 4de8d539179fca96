"""Saying plainly why a connection could not be opened. No text has the node's name, so that equal ones fold."""

import errno
import socket
from pathlib import Path

import asyncssh

from clusterctl.errors import Gone, Unreachable
from clusterctl.ssh.client import Client
from clusterctl.ssh.settings import Settings


class LoginRefused(Unreachable):
    pass


class Mistyped(LoginRefused):
    """The password will be asked for again."""


class Dropped(Unreachable):
    """The handshake broke off, as it does at random on an sshd that has too many at once."""


def host_key_failure(error: Exception, client: Client, settings: Settings, known_hosts: Path | None) -> Unreachable:
    entry = settings.host_key_alias or ("ADDRESS" if settings.port == 22 else f"'[ADDRESS]:{settings.port}'")
    if client.verdict == "unknown":
        where = known_hosts or "any file of known hosts"
        return Gone(
            f"the host key is unknown: it is not in {where}, and your SSH settings accept no new one unasked",
            "Check the key and accept it with 'clusterctl ssh NODE' or ssh, or set 'StrictHostKeyChecking accept-new'.",
        )
    if client.verdict == "changed":
        return Gone(
            f"the host key has changed: it is not the one trusted in {known_hosts or 'the known hosts of this system'}",
            "Someone may be intercepting the connection. If you know that the machine was reinstalled, "
            f"forget the old key: ssh-keygen -f {known_hosts or 'FILE'} -R {entry}",
        )
    reason = str(error).partition(" for host ")[0]
    return Gone(f"the host key is not trusted: {reason}", "Ask whoever issues or revokes the keys of these hosts.")


def login_failure(client: Client, settings: Settings, locked_keys: list[Path], too_many: bool) -> Unreachable:
    refused = f"the login as '{settings.user}' was refused"
    if client.withheld_password:
        return LoginRefused("the password was not tried, since it has been refused too often", "Check the password.")
    if client.sent_password:
        kind = Mistyped if client.may_retype else LoginRefused
        return kind(f"{refused} with the password", "Check the password, and the user in the inventory.")
    if too_many:
        fix = "Name the right key in the inventory, or set IdentityFile and 'IdentitiesOnly yes' in ~/.ssh/config."
        return LoginRefused(f"{refused} after too many keys were offered", fix)
    if locked_keys:
        fix = f"Hand it to your agent with 'ssh-add {locked_keys[0]}', or run this at a terminal."
        return LoginRefused(f"{refused}, and the key {locked_keys[0]} needs its passphrase", fix)
    how = "run this at a terminal, or set $CLUSTERCTL_JUMP_PASSWORD" if client.is_jump else "use --ask-pass"
    by_password = f" It also takes a password: {how}." if client.was_asked_for_password else ""
    if not client.offered:
        fix = "Add one to your agent with ssh-add, or name one with 'ssh: {key: FILE}' in the inventory."
        return LoginRefused("there is no SSH key to log in with", fix + by_password)
    offered = f"the key {settings.login.key}" if settings.login.key else "your keys"
    fix = "Check the user and key in the inventory or ~/.ssh/config, or install your key with ssh-copy-id."
    return LoginRefused(f"{refused} with {offered}", fix + by_password)


def network_failure(error: Exception, settings: Settings, proxy_output: str | None) -> Unreachable:
    code, text = getattr(error, "errno", None), str(error)
    was_dropped = isinstance(error, asyncssh.ConnectionLost | ConnectionResetError | BrokenPipeError)
    if proxy_output is not None and (was_dropped or isinstance(error, TimeoutError)):
        what = "ended" if was_dropped else f"gave no connection within {settings.connect_timeout:g} s"
        kind = Dropped if was_dropped and (not proxy_output or "kex_exchange" in proxy_output) else Unreachable
        fix = "Check that it works with ssh and asks nothing. For a host that asks, use ProxyJump or ControlMaster."
        return kind(f"the ProxyCommand {what}: {proxy_output or '(no output)'}", fix)
    if was_dropped:
        fix = "Check that it is sshd that listens there, and look at its MaxStartups and its log."
        return Dropped(f"the connection to port {settings.port} was closed before the login", fix)
    if isinstance(error, socket.gaierror) or "Name or service" in text or "name resolution" in text:
        return Unreachable("the name does not resolve", "Check its spelling, or give the IP address.")
    in_lab = settings.login.lab_socket and "If it is off or cut off, 'clusterctl lab restore' brings it back."
    if isinstance(error, TimeoutError):
        return Unreachable(
            f"no answer on port {settings.port} within {settings.connect_timeout:g} s",
            in_lab or "Check that the machine is on, and that no firewall or missing VPN is in the way.",
        )
    if code == errno.ECONNREFUSED or "Connection refused" in text or f"[Errno {errno.ECONNREFUSED}]" in text:
        fix = "Check that sshd runs there, and the port in the inventory or ~/.ssh/config."
        return Unreachable(f"the connection to port {settings.port} was refused", fix)
    if code in (errno.EHOSTUNREACH, errno.ENETUNREACH) or "No route to host" in text:
        return Unreachable("there is no route to it", in_lab or "Check its address, and that the machine is on.")
    if isinstance(error, asyncssh.ChannelOpenError):
        return Unreachable(f"the jump host would not connect to it: {text}", "Look at AllowTcpForwarding there.")
    return Unreachable(f"SSH failed: {text}", f"See whether 'ssh -v -p {settings.port}' reaches it.")
