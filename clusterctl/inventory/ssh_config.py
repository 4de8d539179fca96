"""An ssh_config with a block for each node, such as `inventory --format ssh` and `vagrant ssh-config` write."""

import re
from dataclasses import replace
from pathlib import Path

from clusterctl.documents.fields import located, whole_number
from clusterctl.documents.text import require_decoded, split_words
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Inventory, Node, local_path, one_line, valid_address, valid_name, valid_user

_NOT_A_LIST = "List the nodes' names in a file of their own. Their settings are still taken from ~/.ssh/config."


def parse_ssh_config(text: str, path: Path) -> Inventory:
    nodes: list[Node] = []
    seen: set[str] = set()
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        place = Place(str(path), number)
        with located(place):
            if not (match := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.+)", line)):
                raise BadInput("is not a line of an SSH configuration", "Write a keyword and its value.")
            keyword, value = match[1].lower(), one_line(match[2].replace("\t", " "), "the line")
            if keyword == "host" and not re.search(r"[*?!]", name := _single(value)):
                nodes.append(Node(valid_name(name), Login(name), place))
                seen.clear()
            elif keyword in ("host", "match", "include") or not nodes:
                raise BadInput("an SSH configuration with shared settings is not a list of nodes", _NOT_A_LIST)
            else:
                login = nodes[-1].login
                changed = None if keyword in seen else _with_field(login, keyword, value)  # The first one counts.
                passed_on = replace(login, ssh_arguments=(*login.ssh_arguments, "-o", f"{match[1]}={value}"))
                nodes[-1] = replace(nodes[-1], login=changed or passed_on)
                seen.add(keyword)
            require_decoded(value.partition(" #")[0], place)
    return Inventory(path, tuple(nodes))


def _with_field(login: Login, keyword: str, value: str) -> Login | None:
    if keyword == "hostname":
        return replace(login, address=valid_address(_single(value).replace("%h", login.address)))
    if keyword == "user":
        return replace(login, user=valid_user(_single(value)))
    if keyword == "identityfile" and "%" not in value:
        return replace(login, key=local_path(_single(value)))
    if keyword == "port":
        try:
            return replace(login, port=whole_number(1, 65535)(_single(value)))
        except ValueError:
            raise BadInput(f"'{value}' is not a port", "Ports go from 1 to 65535.") from None
    return None


def _single(value: str) -> str:
    try:
        [word] = split_words(value, comments=True)
    except ValueError:
        raise BadInput(f"'{value}' is not a single word", _NOT_A_LIST) from None
    return word
