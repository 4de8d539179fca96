"""Arguments of the ssh command in an inventory: checking them, and writing a login as ssh's options."""

import getopt
import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from clusterctl.documents.text import split_words
from clusterctl.errors import BadInput
from clusterctl.inventory.login import DefaultPort, DefaultUser, Login
from clusterctl.inventory.model import CONTROL, one_line

_FLAGS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
_WITH_VALUE = {"-B": "BindInterface", "-b": "BindAddress", "-c": "Ciphers", "-J": "ProxyJump", "-m": "MACs"}
_WITH_VALUE |= {"-l": "User", "-p": "Port"}
_WITH_PATH = {"-F": "Include", "-i": "IdentityFile"}
_ALONE = {"-4": "AddressFamily inet", "-6": "AddressFamily inet6", "-C": "Compression yes"}
_SIDE_EFFECTS: tuple[str, ...] = ("-D", "-L", "-R", "-w", "DynamicForward", "LocalForward", "RemoteForward")
_SIDE_EFFECTS += ("LocalCommand", "RemoteCommand", "SendEnv")


def split_arguments(line: str) -> tuple[str, ...]:
    fix = "Write them as for the ssh command: -o ProxyJump=bastion.example.org"
    try:
        arguments = split_words(line)
        _, others = getopt.getopt(arguments, _FLAGS)
    except (ValueError, getopt.GetoptError) as error:
        raise BadInput(f"the ssh options are not valid: {str(error).lower()}", fix) from None
    if others:
        raise BadInput("the ssh options have a word that belongs to no flag", f"{fix}\nQuote a value with spaces.")
    if any(CONTROL.search(argument.replace("\t", " ")) for argument in arguments):
        raise BadInput("the ssh options have a line break or a control character inside a value", fix)
    return tuple(arguments)


def parse_command(line: str) -> tuple[str, dict[str, str], tuple[str, ...]]:
    """The target of `ssh ... HOST ...`, the values of -i, -l and -p, and its other flags that bear on reaching it."""
    fix = "Write one 'ssh [-p PORT] [-i KEY] USER@HOST' a line."
    try:
        flags, others = getopt.gnu_getopt(split_words(line)[1:], _FLAGS)
    except (ValueError, getopt.GetoptError) as error:
        raise BadInput(f"the ssh command is not valid: {str(error).lower()}", fix) from None
    if len(others) != 1:
        raise BadInput("the ssh command must name one host, and nothing to run there", fix)
    stated = {flag: value for flag, value in reversed(flags) if flag in ("-i", "-l", "-p")}
    kept = {"-o", *_WITH_VALUE, *_WITH_PATH, *_ALONE} - stated.keys()
    words = [word for flag, value in flags if flag in kept for word in (flag, value) if word]
    return others[0].removeprefix("ssh://"), stated, split_arguments(shlex.join(words))


def config_lines(arguments: Sequence[str]) -> list[str]:
    """The same as lines of ssh_config. Flags that have no bearing on reaching a node are left out."""
    lines = []
    for flag, value in getopt.getopt(list(arguments), _FLAGS)[0]:
        if flag == "-o":
            lines.append(re.sub(r"^\s*(\w+)\s*[=\s]\s*", r"\1 ", value))
        elif flag in _WITH_PATH:
            lines.append(f"{_WITH_PATH[flag]} {quoted(value)}")
        elif flag in _WITH_VALUE:
            lines.append(f"{_WITH_VALUE[flag]} {value if flag == '-J' else quoted(value)}")
        elif flag in _ALONE:
            lines.append(_ALONE[flag])
    return lines


def _options_in(arguments: Sequence[str]) -> dict[str, str]:
    """Flags, and the keywords of -o in lower case. As with ssh, the first value counts."""
    options = [line.lower().partition(" ")[::2] for line in config_lines(arguments)]
    return dict(reversed([*options, *getopt.getopt(list(arguments), _FLAGS)[0]]))


def asks_for_agent(arguments: Sequence[str]) -> bool:
    options = _options_in(arguments)
    return "-a" not in options and ("-A" in options or options.get("forwardagent") in ("yes", "true"))


def side_effects(arguments: Sequence[str]) -> list[str]:
    """What ssh would do for a task besides connecting, and clusterctl does not."""
    options = _options_in(arguments)
    return [name for name in _SIDE_EFFECTS if options.get(name if name[0] == "-" else name.lower(), "none") != "none"]


def quoted(value: str) -> str:
    """For ssh_config."""
    one_line(value, "a path for ssh")
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"' if re.search(r"""[\s"'\\#]""", value) else value


def quoted_path(path: Path | str) -> str:
    """ssh would take a % for a token."""
    return quoted(str(path).replace("%", "%%"))


def target(login: Login) -> str:
    """`[user@]host[:port]`, with only what the inventory states."""
    user = "" if isinstance(login.user, DefaultUser) else f"{login.user}@"
    host = f"[{login.address}]" if ":" in login.address else login.address
    return user + host + ("" if isinstance(login.port, DefaultPort) else f":{login.port}")


def hops_of(login: Login) -> list[Login]:
    return [*hops_of(login.jump), login.jump] if login.jump else []


def route_arguments(login: Login) -> list[str]:
    """What ssh needs besides the address, port, user and key."""
    options = []
    if login.known_hosts:
        options.append(f"UserKnownHostsFile={quoted_path(login.known_hosts)}")
    if login.connect_timeout:
        options.append(f"ConnectTimeout={math.ceil(login.connect_timeout)}")
    hops = hops_of(login)
    if any(hop.key or hop.known_hosts for hop in hops):
        options.append(f"ProxyCommand={_through(hops[-1])}")  # ProxyJump cannot be given either.
    elif hops:
        options.append(f"ProxyJump={','.join(map(target, hops))}")
    return [*(word for option in options for word in ("-o", option)), *login.ssh_arguments]


def _through(hop: Login) -> str:
    words = ["ssh", *(["-i", str(hop.key)] if hop.key else []), *route_arguments(hop)]
    words += [] if isinstance(hop.user, DefaultUser) else ["-l", hop.user]
    words += [] if isinstance(hop.port, DefaultPort) else ["-p", str(hop.port)]
    return f"{shlex.join(words).replace('%', '%%')} -W '[%h]:%p' {hop.address}"
