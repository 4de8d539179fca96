"""The plain format: `[user@]host[:port]`, one or more a line, with ranges and `#` comments."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from clusterctl import nodeset
from clusterctl.documents.fields import located, whole_number
from clusterctl.documents.text import require_decoded
from clusterctl.errors import BadInput, Place
from clusterctl.inventory import pasted
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import (
    Inventory,
    Node,
    is_ip_address,
    limit_nodes,
    local_path,
    refuse_password,
    valid_address,
    valid_user,
)
from clusterctl.inventory.ssh_arguments import parse_command


def entries_of(text: str, path: Path) -> list[tuple[str, Place]]:
    """The lines that say something, less their comments. Too many are refused before any is worked on."""
    entries, hosts = [], set()
    for number, line in enumerate(text.split("\n"), start=1):
        if (entry := line.partition("#")[0].strip()) and not entry.startswith(";"):
            place = Place(str(path), number)
            require_decoded(entry, place)
            entries.append((entry, place))
            hosts.add(entry.split(maxsplit=1)[0])
            limit_nodes(hosts, place)
    return entries


def parse_address_list(text: str, path: Path) -> Inventory:
    entries = [(pasted.unquoted(entry), place) for entry, place in entries_of(text, path)]
    pasted.refuse_pasted(entries)
    return Inventory(path, _nodes_of(entries))


def parse_inline_list(path: Path) -> Inventory:
    place = Place("-i")
    if not (nodes := _nodes_of([(str(path), place)])):
        raise BadInput("lists no nodes", "Give addresses with commas between them.", place)
    return Inventory(path, nodes, is_file=False)


def _nodes_of(entries: Iterable[tuple[str, Place]]) -> tuple[Node, ...]:
    found: dict[tuple[str, int], tuple[Login, Place]] = {}
    defaults = Login("")
    for entry, place in entries:
        with located(place):
            for login in parse_entry(entry, defaults):
                if earlier := found.get((login.address, login.port)):
                    first = f", first on line {earlier[1].line}" if place.line else ""
                    fix = f"Remove one. To give it several ranks, write '{login.address} slots=N' in a file."
                    raise BadInput(f"the node '{login.address}' is listed twice{first}", fix)
                found[login.address, login.port] = login, place
        limit_nodes(found, place)
    # Rented containers and forwarded ports share one address.
    ports = Counter(address for address, _ in found)
    return tuple(
        Node(address if ports[address] == 1 else f"{address}-{port}", login, place)
        for (address, port), (login, place) in found.items()
    )


def parse_entry(entry: str, defaults: Login) -> list[Login]:
    """Nodes, or the ssh command that a provider's page gives for one."""
    if not pasted.is_ssh_command(entry):
        return parse_logins(entry, defaults)
    target, stated, arguments = parse_command(entry.removeprefix("$ "))
    try:
        port = whole_number(1, 65535)(stated["-p"]) if "-p" in stated else defaults.port
    except ValueError as expected:
        raise BadInput(f"the port must be {expected}, but is '{stated['-p']}'") from None
    login = replace(
        defaults,
        port=port,
        user=valid_user(stated["-l"]) if "-l" in stated else defaults.user,
        key=local_path(stated["-i"]) if "-i" in stated else defaults.key,
        ssh_arguments=(*arguments, *defaults.ssh_arguments),
    )
    return parse_logins(target, login)


def parse_logins(entry: str, defaults: Login, are_nodes: bool = True) -> list[Login]:
    logins = []
    for term in nodeset.split_terms(entry):
        if are_nodes:
            pasted.refuse_slots_as_port(term)
        user, hosts, port = split_target(term)
        user, port = user or defaults.user, port or defaults.port
        logins += [replace(defaults, address=valid_address(address), user=user, port=port) for address in hosts]
        limit_nodes(logins)
    return logins


def split_target(term: str) -> tuple[str | None, list[str], int | None]:
    """The user, hosts and port of `[user@]hosts[:port]`."""
    user, at, hosts = term.rpartition("@")
    refuse_password(user)
    port = None
    # Any other colon outside brackets makes it an IPv6 address.
    if match := re.fullmatch(r"((?:\[[^\[\]]*\]|[^:\[\]])*):([0-9]{1,9})", hosts):
        hosts, port = match[1], int(match[2])
        if not 0 < port < 65536:
            raise BadInput(f"{port} in '{match[0]}' is not a port", "Ports go from 1 to 65535.")
    if hosts.startswith("[") and hosts.endswith("]") and is_ip_address(hosts[1:-1]):
        hosts = hosts[1:-1]
    return valid_user(user) if at else None, nodeset.expand(hosts) or [hosts], port
