from __future__ import annotations

import time
from pathlib import Path
from typing import Literal

from clusterctl.node.modules.administration import find_program
from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.file_writer import write_file
from clusterctl.node.modules.packages import openpgp
from clusterctl.node.modules.packages.openpgp import Key
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_MAIN_KEYRING = Path("/etc/apt/trusted.gpg")
_MORE_KEYRINGS = Path("/etc/apt/trusted.gpg.d")


@module()
def apt_key(
    task: Task,
    *,
    id: str | None = None,  # noqa: A002
    url: str | None = None,
    file: str | None = None,
    data: str | None = None,
    keyserver: str | None = None,
    keyring: str | None = None,
    state: Literal["present", "absent"] = "present",
    validate_certs: bool = True,
) -> Result:
    """Add or remove a key that apt trusts.

    It needs neither apt-key nor gpg. Where apt-key is gone, as on Debian 13, the key gets a file of its own in
    /etc/apt/trusted.gpg.d. A key that has expired, or does not have the given `id`, fails before it is added. From a
    `keyserver`, `id` must be the primary key's; no public keyserver has been tried.
    """
    if sum(each is not None for each in (url, file, data, keyserver)) > 1:
        raise Failed("give only one of 'url', 'file', 'data' and 'keyserver'")
    if not id and not (url or file or data):
        raise Failed("give the key's 'id', or the key as 'url', 'file' or 'data'")

    def given_keys() -> list[Key]:
        if keyserver:
            found = openpgp.read_source(task, lookup_url(keyserver, name or ""), validate_certs)
            return [key for key in openpgp.require_keys(found) if key.primary.is_named(name or "")]
        if source := url or file:
            return openpgp.require_keys(openpgp.read_source(task, source, validate_certs))
        if data:
            return openpgp.require_keys(data.encode())
        raise Failed(f"apt does not have the key {id}: give it as 'url', 'file', 'data' or 'keyserver'")

    keys = [] if id else given_keys()
    id = id or keys[0].primary.id  # noqa: A001
    if not (name := openpgp.normal_id(id)):
        raise Failed(f"'{id}' is not a key's id, which has 8, 16 or 40 hexadecimal digits")
    own = task.path(keyring) if keyring else None
    rings = _read_keyrings(own)
    result = {"id": id, "key_id": name, "fp": name[-16:], "short_id": name[-8:], "before": _ids(rings, name)}
    if any(_answers_to(key, name) for ring in rings.values() for key in ring) == (state == "present"):
        return {"changed": False, **result}
    if task.check:
        return {"changed": True, **result}

    if state == "absent":
        for path, ring in rings.items():
            if len(kept := [key for key in ring if not key.primary.is_named(name)]) < len(ring):
                _write_keyring(task, path, kept)
    elif (keys := keys or given_keys()) and any(_answers_to(key, name) for key in keys):
        path = own or (_MAIN_KEYRING if find_program(task, "apt-key") else _MORE_KEYRINGS / f"{keys[0].primary.id}.gpg")
        if not rings.get(path) and path.exists() and path.stat().st_size:
            raise Failed(f"{path} is not a keyring that apt can read, so it is left as it is")
        new = {key.primary.fingerprint for key in keys}
        _write_keyring(task, path, [*(key for key in rings.get(path, []) if key.primary.fingerprint not in new), *keys])
    rings = _read_keyrings(own)
    result["after"] = _ids(rings, name)
    if any(_answers_to(key, name) for ring in rings.values() for key in ring) != (state == "present"):
        problem = "has expired, or is not the one that was given" if state == "present" else "is only a subkey"
        raise Failed(f"the key {name} {problem}", **result)
    return {"changed": True, **result}


def lookup_url(keyserver: str, name: str) -> str:
    scheme, _, server = keyserver.rstrip("/").rpartition("://")
    port = ":11371" if scheme in ("", "hkp") and ":" not in server else ""
    scheme = {"": "http", "hkp": "http", "hkps": "https"}.get(scheme, scheme)
    return f"{scheme}://{server}{port}/pks/lookup?op=get&options=mr&search=0x{name}"


def _answers_to(key: Key, name: str) -> bool:
    return any(part.is_named(name) for part in key.valid_parts(time.time()))


def _ids(rings: dict[Path, list[Key]], like: str) -> list[str]:
    """A key that has not expired in one keyring is listed for each that has it, as gpg does."""
    keys = [key for ring in rings.values() for key in ring]
    valid = {part.id for key in keys for part in key.valid_parts(time.time())}
    return [part.id[-len(like) :] for key in keys for part in (key.primary, *key.subkeys) if part.id in valid]


def _read_keyrings(own: Path | None) -> dict[Path, list[Key]]:
    more = sorted(path for path in _MORE_KEYRINGS.glob("*") if path.suffix in (".gpg", ".asc"))
    paths = [own] if own else [_MAIN_KEYRING, *more]
    return {path: openpgp.parse_keys(path.read_bytes()) for path in paths if path.is_file()}


def _write_keyring(task: Task, path: Path, keys: list[Key]) -> None:
    packets = b"".join(key.packets for key in keys)
    if not keys:
        path.unlink()
        return
    readable_by_apt = Attributes(None if path.exists() else 0o644, None, None)
    write_file(task, path, openpgp.armoured(packets) if path.suffix == ".asc" else packets, readable_by_apt)
