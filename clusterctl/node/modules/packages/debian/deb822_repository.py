from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Literal

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.file_writer import write_file, write_or_remove
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.packages import openpgp
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_SOURCES = Path("/etc/apt/sources.list.d")
_KEYRINGS = Path("/etc/apt/keyrings")
_FIELD_NAMES = {"name": "X-Repolib-Name", "uris": "URIs"}


@module(diff=True)
def deb822_repository(
    task: Task,
    *,
    name: str,
    state: Literal["present", "absent"] = "present",
    mode: str | int = "0644",
    types: list[Literal["deb", "deb-src"]] | None = None,
    uris: list[str] | None = None,
    suites: list[str] | None = None,
    components: list[str] | None = None,
    architectures: list[str] | None = None,
    languages: list[str] | None = None,
    targets: list[str] | None = None,
    signed_by: str | None = None,
    enabled: bool | None = None,
    trusted: bool | None = None,
    allow_downgrade_to_insecure: bool | None = None,
    allow_insecure: bool | None = None,
    allow_weak: bool | None = None,
    by_hash: bool | None = None,
    check_date: bool | None = None,
    check_valid_until: bool | None = None,
    date_max_future: int | None = None,
    inrelease_path: str | None = None,
    pdiffs: bool | None = None,
) -> Result:
    """Add or remove a .sources file for apt, with its key.

    It needs no python3-debian. What a URL in `signed_by` serves must be a public key.
    """
    fields = {key: value for key, value in locals().items() if key not in ("task", "state", "mode")}
    if not (stem := re.sub("[^a-z0-9-]", "", re.sub(r"[_\s]+", "-", name.lower()))):
        raise Failed("'name' needs a letter or a digit, since the file is named after it")
    path = _SOURCES / f"{stem}.sources"
    if state == "absent":
        key_files = [_KEYRINGS / f"{stem}.asc", _KEYRINGS / f"{stem}.gpg"]
        keys_removed = [write_or_remove(task, each, "")["changed"] for each in key_files]
        result = write_or_remove(task, path, "")
        result["changed"] |= any(keys_removed)
        return {**result, "dest": str(path), "key_filename": str(key_files[-1]), "repo": None}

    key_file, key_changed = None, False
    if signed_by and re.match(r"\w+://", signed_by):
        key_file, key_changed = _fetch_key(task, signed_by, stem)
    elif signed_by and signed_by.startswith("/") and Path(signed_by).is_file():
        key_file = signed_by
    text = stanza({**fields, "types": types or ["deb"], "signed_by": key_file or signed_by})
    result = write_or_remove(task, path, text, Attributes.parse(task, mode, None, None))
    result["changed"] |= key_changed
    return {**result, "dest": str(path), "key_filename": key_file, "repo": text, **summary_of(path)}


def stanza(fields: dict[str, Any]) -> str:
    text = ""
    for key, value in sorted(fields.items()):
        if value is None:
            continue
        written = " ".join(value) if isinstance(value, list) else str(value)
        lines = [("yes" if value else "no")] if isinstance(value, bool) else written.strip().splitlines()
        text += _FIELD_NAMES.get(key, key.replace("_", "-").title()) + ":"
        text += f" {lines[0]}" if len(lines) == 1 else "".join(f"\n    {line.strip() or '.'}" for line in lines)
        text += "\n"
    return text


def _fetch_key(task: Task, url: str, stem: str) -> tuple[str, bool]:
    data = openpgp.read_source(task, url, validate_certs=True)
    openpgp.require_keys(data)
    if not task.check and not _KEYRINGS.is_dir():
        _KEYRINGS.mkdir()
        _KEYRINGS.chmod(0o755)
    path = _KEYRINGS / (stem + (".asc" if openpgp.BEGIN in data else ".gpg"))
    return str(path), write_file(task, path, data, Attributes(0o644, None, None))["changed"]
