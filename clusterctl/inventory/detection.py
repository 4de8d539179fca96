"""Telling an inventory's format by its content."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path

from clusterctl import nodeset
from clusterctl.documents.vault import is_encrypted
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.address_list import parse_address_list
from clusterctl.inventory.ansible.ini_format import is_heading, parse_ini
from clusterctl.inventory.ansible.yaml_format import HOW_TO_SAVE, is_ansible_yaml, parse_ansible_yaml
from clusterctl.inventory.hostfile import parse_hostfile
from clusterctl.inventory.model import Inventory
from clusterctl.inventory.native import parse_native
from clusterctl.inventory.pasted import is_heading_row, is_ssh_command
from clusterctl.inventory.ssh_config import parse_ssh_config

_YAML_LINE = re.compile(r"""["']?[\w.-]+["']?[ \t]*:(\s|$)|-\s|---|\{|\[[ \t]*(["'{]|$)""")
# With their likely misspellings, which must not pass for variables of an Ansible host.
_HOSTFILE_SETTING = re.compile(r"(?i)\s((max[-_]?)?s[lot]{2,4}s?|cpu|count|port)\s*=")
_SSH_SETTING = re.compile(r"(?i)(hostname|user|port|identityfile|proxycommand|proxyjump)[\s=]")


def parser_for(text: str, path: Path) -> Callable[[str, Path], Inventory]:
    if re.match(r"#! ?/", text):
        raise BadInput("is a program, and clusterctl runs no dynamic inventories", HOW_TO_SAVE, Place(str(path), 1))
    if is_encrypted(text[:100].encode()):
        fix = "Decrypt it, and keep its secrets in encrypted group_vars or !vault values."
        raise BadInput("is encrypted as a whole, and every command needs the nodes", fix, Place(str(path), 1))
    content = (line for each in text.split("\n") if (line := each.partition("#")[0].strip()) and line[0] != ";")
    lines = list(itertools.islice(content, nodeset.MAX_NODES + 1))  # So that a huge file is refused quickly.
    if lines and not _YAML_LINE.match(lines[0]) and any(map(is_heading, lines)):
        return parse_ini
    if any(map(_YAML_LINE.match, lines)):
        return parse_ansible_yaml if is_ansible_yaml(text, path) else parse_native
    if any(re.match(r"(?i)host\s+[^\s=]+(\s|$)", line) for line in lines):
        is_a_table = is_heading_row(lines[0]) and not any(map(_SSH_SETTING.match, lines))
        return parse_address_list if is_a_table else parse_ssh_config
    with_settings = [line for line in lines if "=" in line and not (line.startswith("-") or is_ssh_command(line))]
    if any(map(_HOSTFILE_SETTING.search, with_settings)) and not any("ansible_" in line for line in with_settings):
        return parse_hostfile
    return parse_ini if with_settings else parse_address_list
