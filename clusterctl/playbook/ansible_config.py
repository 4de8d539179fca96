"""The settings in the user's ansible.cfg and ANSIBLE_* variables that bear on what a playbook means."""

import configparser
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from clusterctl.documents.text import read_text
from clusterctl.errors import BadInput, Place

_DEFAULT_ROLES_PATH = "~/.ansible/roles:/usr/share/ansible/roles:/etc/ansible/roles"
_TRUE = ("1", "on", "t", "true", "y", "yes")
# Each with the value that clusterctl always has, if there is one. Settings of speed and display do not matter here.
_UNHEEDED = {
    "allow_broken_conditionals": "false",
    "any_errors_fatal": "false",
    "become_method": "sudo",
    "become_user": "root",
    "filter_plugins": None,
    "hash_behaviour": "replace",
    "jinja2_extensions": None,
    "library": None,
    "lookup_plugins": None,
    "private_key_file": None,
    "private_role_vars": "false",
    "remote_user": None,
    "strategy": "linear",
}


@dataclass(frozen=True)
class AnsibleConfig:
    roles_path: tuple[Path, ...]
    vault_password_file: Path | None
    become: bool
    force_handlers: bool
    warnings: tuple[str, ...]


def read_ansible_config(environment: Mapping[str, str]) -> AnsibleConfig:
    file = _find(environment)
    written = _settings_in(file) if file else {}

    def paths(key: str, default: str = "") -> list[Path]:
        from_environment = environment.get(f"ANSIBLE_{key.upper()}")
        base = file.parent if file and not from_environment else Path()
        names = (from_environment or written.get(key) or default).split(os.pathsep)
        return [(base / os.path.expanduser(os.path.expandvars(name.strip()))).absolute() for name in names if name]

    def flag(key: str) -> bool:
        return environment.get(f"ANSIBLE_{key.upper()}", written.get(key, "")).lower() in _TRUE

    unheeded = [key for key, ours in _UNHEEDED.items() if key in written and written[key].lower() != ours]
    return AnsibleConfig(
        tuple(paths("roles_path", _DEFAULT_ROLES_PATH)),
        next(iter(paths("vault_password_file")), None),
        flag("become"),
        flag("force_handlers"),
        (f"{file}: clusterctl does not heed {', '.join(unheeded)}",) if unheeded else (),
    )


def _find(environment: Mapping[str, str]) -> Path | None:
    # Anyone could have left a file in a folder that all may write to, and it can name a program to run.
    here = [] if os.stat(".").st_mode & stat.S_IWOTH else ["ansible.cfg"]
    named = environment.get("ANSIBLE_CONFIG", "")
    names = [named, named and os.path.join(named, "ansible.cfg"), *here, "~/.ansible.cfg", "/etc/ansible/ansible.cfg"]
    return next((Path(name) for name in map(os.path.expanduser, names) if os.path.isfile(name)), None)


def _settings_in(file: Path) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_string("\n".join(line.strip() for line in read_text(file).split("\n")))
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(None,)])[0][0]
        raise BadInput("is not valid", "Write 'key = value' lines under a [section].", Place(str(file), line)) from None
    sections = [parser[name] for name in ("defaults", "privilege_escalation") if name in parser]
    return {key: value for section in sections for key, value in section.items()}
