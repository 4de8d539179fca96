"""Ansible's INI syntax."""

import ast
import re
import shlex
import warnings
from pathlib import Path
from typing import Any

from clusterctl.documents.spelling import spelled
from clusterctl.documents.text import require_decoded, split_words
from clusterctl.documents.values import Text
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.inventory.ansible.assembly import assemble
from clusterctl.inventory.ansible.declarations import Declarations
from clusterctl.inventory.model import Inventory, is_ip_address

_HEADING = re.compile(r"\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?")
_KINDS = ("hosts", "children", "vars")


def is_heading(line: str) -> bool:
    return _HEADING.fullmatch(line) is not None


def parse_ini(text: str, path: Path) -> Inventory:
    declared = Declarations(str(path))
    defined = {"all", "ungrouped"}
    job_vars: dict[str, Any] = {}
    group, kind = "ungrouped", "hosts"
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line[0] in "#;":
            continue
        place = Place(str(path), number)
        if heading := _HEADING.fullmatch(line):
            group, kind = heading[1], heading[2] or "hosts"
            require_decoded(group, place)
            if kind not in _KINDS:
                raise BadInput(f"a section cannot be of the kind '{kind}'", suggest(kind, _KINDS), place)
            declared.group(group, place)
            if kind != "vars":
                defined.add(group)
        elif line[0] == "[" and (line[-1] == "]" or "]" not in line) and not is_ip_address(line[1:-1]):
            raise BadInput("is not a valid section heading", "Write [name], [name:vars] or [name:children].", place)
        elif kind == "hosts":
            declared.add_hosts(group, *_host_line(line, place), place)
        elif kind == "children":
            child = re.split(r"#|\s;", line)[0].strip()
            declared.group(child, place)
            declared.groups[group].children[child] = place
        else:
            name, written = _variable_line(line, place)
            declared.set_variable(group, name, value := _typed(written, place), place)
            if group == "all":
                job_vars[name] = value if isinstance(number_or_text := spelled(written), str) else number_or_text
    for group, each in declared.groups.items():
        if group not in defined:
            fix = f"Add a section [{group}], even an empty one. {suggest(group, defined)}"
            raise BadInput(f"there is no group '{group}'", fix, each.place)
    return assemble(declared, path, job_vars)


def _host_line(line: str, place: Place) -> tuple[str, dict[str, Any]]:
    """No error quotes the line, which may hold a password."""
    try:
        pattern, *words = split_words(line, comments=True)
    except ValueError:
        raise BadInput("a quote is never closed, or the line ends in a backslash", "Mend it.", place) from None
    require_decoded(pattern, place)
    if "=" in pattern and not pattern.startswith("-"):
        raise BadInput("a variable stands where a host belongs", "Put it after a host, or under [GROUP:vars].", place)
    variables = {}
    for position, word in enumerate(words, start=2):
        if word == ";":
            break
        name, equals, written = word.partition("=")
        if not name or not equals:
            fix = "Write one host a line, no spaces around '=', and quotes around a value that has spaces."
            raise BadInput(f"word {position} of the line is not NAME=VALUE", fix, place)
        variables[name] = _typed(written, place)
    return pattern, variables


def _variable_line(line: str, place: Place) -> tuple[Text, str]:
    name, equals, written = map(str.strip, line.partition("="))
    if not name or not equals:
        raise BadInput("the line is not NAME=VALUE", "A [GROUP:vars] section has one variable a line.", place)
    return Text(name, place), written


def _typed(written: str, place: Place) -> Any:
    """As in Ansible, what Python can read as a literal is one: `8` and `True`, but not `true` or `007`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(written)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = written
    return _with_places(value, place)


def _with_places(value: Any, place: Place) -> Any:
    if isinstance(value, dict):
        return {key: _with_places(item, place) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_with_places(item, place) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    text = "..." if value is ... else value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    require_decoded(text, place)
    return Text(text, place)


def as_word(value: str | int) -> str:
    """How to write a value on a host's line, so that it is read back the same."""
    if isinstance(value, str):
        value = re.sub(r"\{(?=[{%#])", '{{ "{" }}', value)
    return shlex.quote(str(value) if _typed(str(value), Place("")) == value else repr(value))
