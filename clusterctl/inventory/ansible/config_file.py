"""Finding ansible.cfg, and looking a setting up in it and in the ANSIBLE_* variables, as Ansible does."""

import configparser
import os
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from clusterctl.documents.text import read_text, require_decoded
from clusterctl.documents.truth import truth_of
from clusterctl.errors import BadInput, Place

# A setting is given by its names: `section.key` in the file, and variables. The last one that is set wins.
VAULT_PASSWORD_FILE = "defaults.vault_password_file ANSIBLE_VAULT_PASSWORD_FILE"
VAULT_IDENTITIES = "defaults.vault_identity_list ANSIBLE_VAULT_IDENTITY_LIST"
LOGIN_PASSWORD_FILE = "defaults.connection_password_file ANSIBLE_CONNECTION_PASSWORD_FILE"
BECOME_PASSWORD_FILE = "defaults.become_password_file ANSIBLE_BECOME_PASSWORD_FILE"
PRIVATE_KEY_FILE = "defaults.private_key_file ANSIBLE_PRIVATE_KEY_FILE"
PROMPT = "prompt"  # In a Vault identity, in place of a file.

_FREE_TEXT = ("ansible_managed", "password")


@dataclass(frozen=True)
class Setting:
    name: str
    text: str
    place: Place
    folder: Path  # Where its relative paths start.

    def path(self, written: str | None = None) -> Path:
        name = (written or self.text).strip().replace("{{CWD}}", os.getcwd())
        return Path(os.path.abspath(self.folder / os.path.expanduser(os.path.expandvars(name))))

    def paths(self, separator: str) -> list[Path]:
        return [self.path(name) for name in self.text.split(separator) if name.strip()]

    def truth(self) -> bool:
        if (value := truth_of(self.text)) is None:
            raise BadInput(f"'{self.name}' must be true or false, but is '{self.text}'", place=self.place)
        return value


class ConfigFile:
    def __init__(self, path: Path | None, environment: Mapping[str, str]) -> None:
        self.path = path
        self._environment = environment
        self._text = read_text(path) if path else ""
        self._parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";",))
        try:
            self._parser.read_string(self._text)
        except (configparser.DuplicateOptionError, configparser.DuplicateSectionError) as error:
            name = getattr(error, "option", f"[{error.section}]")
            raise BadInput(f"'{name}' is given twice", "Keep one.", Place(str(path), error.lineno)) from None
        except configparser.ParsingError as error:
            place = Place(str(path), getattr(error, "lineno", None) or error.errors[0][0])
            raise BadInput("is not valid", "Write 'key = value' lines under a [section].", place) from None
        for name, text in self.written().items():
            if swallowed := re.search(r"\n(\w+) *=|\n\[\w+\]", text):
                problem = f"this line is indented further than '{name.partition('.')[2]}', so it is part of that value"
                raise BadInput(problem, "Indent them alike.", self._place_of(swallowed[1] or name))

    def written(self) -> dict[str, str]:
        """By `section.key`."""
        sections = self._parser.sections()
        return {f"{section}.{key}": text for section in sections for key, text in self._parser[section].items()}

    def get(self, names: str) -> Setting | None:
        """None if it is unset or empty."""
        for name in reversed(names.split()):
            section, _, key = name.rpartition(".")
            if not section and name in self._environment:
                text = self._environment[name]
                return Setting(name, text, Place(f"${name}"), Path()) if text else None
            if section and self.path and self._parser.has_option(section, key):
                text, place = self._parser[section][key].strip(), self._place_of(key)
                if key not in _FREE_TEXT and re.search(r"(^|\s)#", text):
                    fix = "Give the comment its own line, or begin it with ';'."
                    raise BadInput(f"to Ansible, the '#' after '{key}' is part of its value", fix, place)
                require_decoded(text, place)
                text = re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", text)
                return Setting(key, text, place, self.path.parent) if text else None
        return None

    def _place_of(self, key: str) -> Place:
        found = re.search(rf"(?im)^[ \t]*{re.escape(key)}[ \t]*[=:]", self._text)
        return Place(str(self.path), self._text.count("\n", 0, found.start()) + 1 if found else None)

    def vault_sources(self) -> list[Path | None]:
        """The files that give Vault passwords, and None for a password that is to be asked for."""
        sources: list[Path | None] = [file.path()] if (file := self.get(VAULT_PASSWORD_FILE)) else []
        identities = self.get(VAULT_IDENTITIES)
        for identity in identities.text.split(",") if identities else ():
            if source := identity.split("@", 1)[-1].strip():  # Unlike the other paths, it starts in the current folder.
                sources.append(None if source == PROMPT else Path(os.path.expanduser(source)).absolute())
        return sources

    def secret_files(self) -> list[Path]:
        """The files of passwords and keys that it names."""
        named = filter(None, map(self.get, (LOGIN_PASSWORD_FILE, BECOME_PASSWORD_FILE, PRIVATE_KEY_FILE)))
        return [*filter(None, self.vault_sources()), *(setting.path() for setting in named)]


def is_open_to_all(folder: Path) -> bool:
    """Anyone could have left an ansible.cfg there, and it can name a program to run."""
    return bool(folder.stat().st_mode & stat.S_IWOTH)


def find_config_file(environment: Mapping[str, str]) -> ConfigFile:
    here = [] if is_open_to_all(Path()) else ["ansible.cfg"]
    named = environment.get("ANSIBLE_CONFIG", "")
    names = [named, named and os.path.join(named, "ansible.cfg"), *here, "~/.ansible.cfg", "/etc/ansible/ansible.cfg"]
    found = (Path(name) for name in map(os.path.expanduser, names) if os.path.isfile(name))
    return ConfigFile(next(found, None), environment)
