"""The plain format: `[user@]host[:port]`, one or more a line, with ranges and `#` comments."""

import re
from dataclasses import replace
from pathlib import Path

from clusterctl import nodeset
from clusterctl.documents.fields import located
from clusterctl.documents.text import require_decoded
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Inventory, Node, is_ip_address, valid_address, valid_user


def parse_address_list(text: str, path: Path) -> Inventory:
    nodes: list[Node] = []
    defaults = Login("")
    for number, line in enumerate(text.split("\n"), start=1):
        place = Place(str(path), number)
        entry = line.partition("#")[0]
        require_decoded(entry, place)
        with located(place):
            if "=" in entry:
                fix = "A plain list has only addresses. For slots and other settings, use the YAML format."
                raise BadInput(f"'{entry.strip()}' is not an address", fix)
            nodes += [Node(login.address, login, place) for login in parse_logins(entry, defaults)]
        if len(nodes) > nodeset.MAX_NODES:
            break  # Inventory refuses it; the rest would only cost time.
    return Inventory(path, tuple(nodes))


def parse_logins(entry: str, defaults: Login) -> list[Login]:
    logins = []
    for term in nodeset.split_terms(entry):
        user, at, rest = term.rpartition("@")
        hosts, port = _split_port(rest)
        login = replace(defaults, user=valid_user(user) if at else defaults.user, port=port or defaults.port)
        addresses = nodeset.expand(hosts) or [hosts]
        logins += [replace(login, address=valid_address(address)) for address in addresses]
        if len(logins) > nodeset.MAX_NODES:
            raise BadInput(f"lists more than {nodeset.MAX_NODES:,} nodes", "Check the ranges' ends.")
    return logins


def _split_port(text: str) -> tuple[str, int | None]:
    if is_ip_address(text):
        return text, None
    match = re.fullmatch(r"(.*):([0-9]{1,9})", text)
    hosts, port = (match[1], int(match[2])) if match else (text, None)
    if port is not None and not 0 < port < 65536:
        raise BadInput(f"{port} in '{text}' is not a port", "Ports go from 1 to 65535.")
    if hosts.startswith("[") and hosts.endswith("]") and is_ip_address(hosts[1:-1]):
        hosts = hosts[1:-1]
    return hosts, port
