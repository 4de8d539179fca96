"""The `authorized_key` module, and the lines of the file that it edits."""

from __future__ import annotations

import io
import os
import pwd
import re
from pathlib import Path
from typing import Literal, NamedTuple

from clusterctl.node.modules.accounts.shadow import find_user
from clusterctl.node.modules.attributes import Attributes, diff_of
from clusterctl.node.modules.file_writer import install, read_lines
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.modules.transfers.urls import without_password

_QUOTED = r'"(?:\\.|[^"\\])*"'
_OPTION = re.compile(rf'(?:{_QUOTED}|[^,"])+')
_TYPE = r"(?:(?:webauthn-)?sk-)?(?:ssh|ecdsa|rsa)-[\w.@-]+"
_KEY = re.compile(rf'\s*(?:(?!#)((?:{_QUOTED}|[^\s"])+)\s+)??({_TYPE})\s+([A-Za-z0-9+/=]+)(?:\s+(.*))?', re.ASCII)


class Key(NamedTuple):
    options: tuple[str, ...]
    type: str
    blob: str
    comment: str

    def __str__(self) -> str:
        """The space after the key is there even with no comment, as Ansible writes it."""
        return f"{','.join(self.options)} {self.type} {self.blob} {self.comment}".lstrip()

    def means_the_same_as(self, other: Key) -> bool:
        return sorted(self.options) == sorted(other.options) and self[1:] == other[1:]


def parse_key(line: str) -> Key | None:
    found = _KEY.fullmatch(line.rstrip())
    return Key(parse_options(found[1] or ""), found[2], found[3], " ".join((found[4] or "").split())) if found else None


def parse_options(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, _OPTION.findall(text))))


def are_valid_options(text: str) -> bool:
    """Spaces beside a comma are forgiven. Elsewhere, one would turn the rest into the key."""
    return not re.search(r'["\s]', re.sub(rf"{_QUOTED}|\s*,\s*", "", text))


def with_keys(lines: list[str], keys: list[Key], exclusive: bool) -> list[str]:
    """A key that differs in its options or comment moves to the end."""
    wanted = {key.blob: key for key in keys}
    kept, found = [], set()
    for line in lines:
        old = parse_key(line)
        if old is None or old.blob not in wanted:
            kept += [] if exclusive else [line]
        elif old.means_the_same_as(wanted[old.blob]):
            kept.append(line)
            found.add(old.blob)
    return kept + [str(key) for key in wanted.values() if key.blob not in found]


def without_keys(lines: list[str], keys: list[Key]) -> list[str]:
    unwanted = {key.blob for key in keys}
    return [line for line in lines if not ((old := parse_key(line)) and old.blob in unwanted)]


@module(diff=True, edits=True)
def authorized_key(
    task: Task,
    *,
    user: str,
    key: str,
    state: Literal["present", "absent"] = "present",
    exclusive: bool = False,
    key_options: str | None = None,
    comment: str | None = None,
    path: str | None = None,
    manage_dir: bool = True,
    follow: bool = False,
    validate_certs: bool = True,
) -> Result:
    """Add or remove a user's authorized SSH keys.

    It refuses to go through a link that an ordinary user has made to somebody else's file or folder.
    """
    keys = _parse(_fetch(task, key, validate_certs), key_options, comment)
    if not (account := find_user(user)) and not (task.check and path):
        raise Failed(f"there is no user '{user}': create it first")
    file = task.path(path) if path else Path(account.pw_dir if account else "", ".ssh/authorized_keys")
    for step in (*file.parents, file):
        _require_safe_link(step)
    file = Path(os.path.realpath(file)) if follow else file
    result: Result = {"changed": False}
    old = read_lines(file) if file.is_file() else []
    new = with_keys(old, keys, exclusive) if state == "present" else without_keys(old, keys)
    if new != old:
        content = os.fsencode("".join(f"{line}\n" for line in new))
        result = {"changed": True, **diff_of(task, file, content)}
        if account and not task.check:
            _write(task, file, content, account, manage_dir)
    return {
        **result,
        "user": user,
        "key": without_password(key),
        "keyfile": str(file),
        "state": state,
        "exclusive": exclusive,
        "key_options": key_options,
        "comment": comment,
        "path": path and task.expand(path),
        "manage_dir": manage_dir,
        "follow": follow,
        "validate_certs": validate_certs,
        **(summary_of(task.path(path)) if path else {}),
    }


def _fetch(task: Task, key: str, validate_certs: bool) -> str:
    if not key.startswith(("http://", "https://", "file://")):
        return key
    from clusterctl.node.modules.transfers.http import read_url  # Slow to import, and seldom needed.

    return os.fsdecode(read_url(task, key.strip(), validate_certs))


def _parse(text: str, options: str | None, comment: str | None) -> list[Key]:
    options, comment = options and options.strip(), comment and comment.strip()
    if any(end in f"{options}{comment}" for end in "\r\n"):
        raise Failed("'key_options' and 'comment' must each be one line")
    if options and not are_valid_options(options):
        raise Failed("'key_options' must be separated by commas, with any spaces inside double quotes")
    keys = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not (key := parse_key(line)):  # The line is not quoted, since it might be from a private key.
            raise Failed(f"line {number} of 'key' is not an SSH public key: give what is in the .pub file")
        key = key if options is None else key._replace(options=parse_options(options))
        keys.append(key._replace(comment=" ".join(comment.split())) if comment else key)
    return keys


def _require_safe_link(path: Path) -> None:
    """Else a user could point ~/.ssh at /etc, and root would hand that over."""
    if not path.is_symlink() or (maker := path.lstat().st_uid) in (0, os.geteuid()):
        return
    if not path.exists() or path.stat().st_uid != maker:
        raise Failed(f"{path} is a link to something that its maker does not own: give the real file as 'path'")


def _write(task: Task, file: Path, content: bytes, account: pwd.struct_passwd, manage_dir: bool) -> None:
    if manage_dir:
        file.parent.mkdir(0o700, exist_ok=True)
        Attributes(0o700, account.pw_uid, account.pw_gid).apply(task, file.parent)
    else:
        file.parent.mkdir(parents=True, exist_ok=True)
    install(task, file, io.BytesIO(content), Attributes(0o600, account.pw_uid, account.pw_gid), None, None, False)
