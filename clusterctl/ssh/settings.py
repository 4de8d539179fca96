"""All that decides how one machine is logged in to: its Login, and what `ssh -G` printed for it."""

import functools
import getpass
import os
import pwd
import re
import shlex
import socket
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from clusterctl.errors import Unreachable
from clusterctl.inventory.login import Login

# "unstated" is OpenSSH's default. It would ask; with many nodes and often no terminal, we record a new key instead.
Strictness = Literal["yes", "ask", "unstated", "accept-new", "no"]

CONNECT_SECONDS = 15
# Four unanswered keepalives end a connection, so a silent peer is noticed in 20 s.
_KEEPALIVE_SECONDS = 5
_DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"]
_STRICTNESS: dict[str, Strictness] = {"true": "yes", "false": "no", "accept-new": "accept-new", "ask": "ask"}
_METHODS = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}
# Only OpenSSH itself can do these. To pass over some of them would be to skip a check of the host's key.
_NEED_OPENSSH = (
    "bindinterface", "gssapikeyexchange", "hostbasedauthentication", "knownhostscommand",
    "nohostauthenticationforlocalhost", "pkcs11provider", "revokedhostkeys", "verifyhostkeydns",
)  # fmt: skip
_OFF = ("", "no", "false", "none")


@dataclass(frozen=True)
class Settings:
    login: Login
    hostname: str
    port: int
    user: str
    jump: Login | None
    proxy_command: str | None
    proxy_passes_socket: bool
    key_files: tuple[Path, ...]
    certificate_files: tuple[Path, ...]
    identities_only: bool
    agent: str | None
    methods: tuple[str, ...]
    may_ask: bool
    known_hosts: tuple[Path, ...]  # New keys go into the first.
    system_known_hosts: tuple[Path, ...]
    host_key_alias: str | None
    strictness: Strictness
    hashes_known_hosts: bool
    connect_timeout: float
    attempts: int
    keepalive: tuple[int, int]
    family: int
    bind_address: str | None
    environment: dict[str, str]
    algorithms: dict[str, list[str]]
    control_folder: Path | None
    needs_openssh: bool
    tries_kerberos: bool


@functools.cache
def values_in(printed: str) -> defaultdict[str, list[str]]:
    values = defaultdict(list)
    for line in printed.splitlines():
        keyword, _, value = line.partition(" ")
        values[keyword.lower()].append(value)
    return values


def settings_from(login: Login, printed: str, hostname: str | None, states_strictness: bool) -> Settings:
    """`printed` may be about another host that is treated alike; then `hostname` is this one's."""
    values = values_in(printed)

    def one(keyword: str, default: str = "") -> str:
        return values[keyword][0] if values[keyword] else default

    def is_on(keyword: str, default: str = "no") -> bool:
        return one(keyword, default) not in _OFF

    alias = login.alias or login.address
    hostname, port, user = (
        hostname or one("hostname", alias),
        int(one("port", str(login.port))),
        one("user", login.user),
    )
    tokens = {"%": "%", "h": hostname, "n": alias, "p": str(port), "r": user, "k": one("hostkeyalias", alias)}
    tokens |= {"d": str(Path.home()), "u": getpass.getuser(), "i": str(os.getuid()), "l": socket.gethostname()}
    tokens["L"] = tokens["l"].partition(".")[0]

    def paths(names: list[str]) -> tuple[Path, ...]:
        return tuple(
            _at_home(os.path.expandvars(_expanded(name, tokens)), tokens["d"]) for name in names if name != "none"
        )

    def listed(keyword: str, default: str) -> tuple[Path, ...]:
        # ssh -G drops the quotes, so only the start of another path shows where one ends.
        return paths(re.split(r" (?=[/~])", one(keyword, default)))

    proxy = one("proxycommand") if is_on("proxycommand") and not login.jump else None
    agent = one("identityagent", "SSH_AUTH_SOCK")
    preferred = one("preferredauthentications", ",".join(_METHODS)).split(",")
    strictness = _STRICTNESS.get(one("stricthostkeychecking"), "ask")
    return Settings(
        login=login,
        hostname=hostname,
        port=port,
        user=user,
        jump=login.jump or (_jump_chain(_expanded(one("proxyjump"), tokens), login) if is_on("proxyjump") else None),
        proxy_command=proxy and _expanded(proxy, {name: shlex.quote(value) for name, value in tokens.items()}),
        proxy_passes_socket=is_on("proxyusefdpass"),
        key_files=tuple(dict.fromkeys([*filter(None, [login.key]), *paths(values["identityfile"] or _DEFAULT_KEYS)])),
        certificate_files=paths(values["certificatefile"]),
        identities_only=is_on("identitiesonly"),
        agent=os.environ.get(agent.removeprefix("$")) if re.fullmatch(r"\$?\w+", agent) else str(paths([agent])[0]),
        methods=tuple(each for each in preferred if each in _METHODS and is_on(_METHODS[each], "yes")),
        may_ask=not is_on("batchmode"),
        known_hosts=(login.known_hosts,) if login.known_hosts else listed("userknownhostsfile", "~/.ssh/known_hosts"),
        system_known_hosts=() if login.known_hosts else listed("globalknownhostsfile", "/etc/ssh/ssh_known_hosts"),
        host_key_alias=one("hostkeyalias") or None,
        strictness="unstated" if strictness == "ask" and not states_strictness else strictness,
        hashes_known_hosts=is_on("hashknownhosts") and not login.known_hosts,
        connect_timeout=login.connect_timeout
        or (is_on("connecttimeout") and int(one("connecttimeout")))
        or CONNECT_SECONDS,
        attempts=int(one("connectionattempts", "1")),
        keepalive=(
            int(one("serveraliveinterval", "0")) or _KEEPALIVE_SECONDS,
            int(one("serveralivecountmax", "3")) or 3,
        ),
        family={"inet": socket.AF_INET, "inet6": socket.AF_INET6}.get(one("addressfamily"), socket.AF_UNSPEC),
        bind_address=one("bindaddress") or None,
        environment=dict(pair.partition("=")[::2] for pair in values["setenv"]),
        algorithms={
            kind: one(kind).split(",")
            for kind in ("ciphers", "hostkeyalgorithms", "kexalgorithms", "macs")
            if one(kind)
        },
        control_folder=_at_home(one("controlpath"), tokens["d"]).parent if is_on("controlpath") else None,
        needs_openssh=any(map(is_on, _NEED_OPENSSH)),
        tries_kerberos=is_on("gssapiauthentication"),
    )


def without_configuration(login: Login) -> Settings:
    settings = settings_from(login, "", None, states_strictness=False)
    return replace(settings, key_files=(login.key,), identities_only=True) if login.key else settings


def _expanded(text: str, tokens: Mapping[str, str]) -> str:
    return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)


def account_home() -> Path | None:
    """Where ssh looks, whatever $HOME says."""
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return None


@functools.cache
def _at_home(name: str, home: str) -> Path:
    """ssh has filled in the account's home, and we go by $HOME."""
    path, theirs = Path(os.path.expanduser(name)), account_home()
    if theirs and path.is_relative_to(theirs / ".ssh") and not path.is_relative_to(Path(home, ".ssh")):
        return home / path.relative_to(theirs)
    return path


def file_option(login: Login) -> tuple[str, ...]:
    """The words of its arguments that name another configuration."""
    words = login.ssh_arguments
    return next((words[at : at + 1 + (word == "-F")] for at, word in enumerate(words) if word[:2] == "-F"), ())


def _jump_chain(written: str, target: Login) -> Login | None:
    """Each hop is looked up in its turn. Of the target's arguments it gets only -F, as with ssh."""
    jump = None
    for hop in written.split(","):
        match = re.fullmatch(r"(?:ssh://)?(?:(.+)@)?(?:\[(.+)\]|([^:@]+))(?::([0-9]+))?", hop)
        if not match:
            raise Unreachable(f"'{hop}' in ProxyJump is not a host", "Write it as [user@]host[:port].")
        jump = Login(match[2] or match[3], jump=jump, ssh_arguments=file_option(target), lab_socket=target.lab_socket)
        jump = replace(jump, user=match[1] or jump.user, port=int(match[4]) if match[4] else jump.port)
    return jump
