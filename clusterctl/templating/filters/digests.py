"""Filters that hash."""

import functools
import hashlib
import secrets
import string
from collections.abc import Callable
from typing import Any

from clusterctl.documents.text import as_bytes
from clusterctl.errors import BadInput, suggest
from clusterctl.templating.watchdog import unmetered

# The library's name for each scheme, the length of a new salt, and the default rounds.
_SCHEMES = {"md5_crypt": (8, None), "sha256_crypt": (16, 535_000), "sha512_crypt": (16, 656_000), "bcrypt": (22, 12)}
_MAX_ROUNDS = {"sha256_crypt": 5_000_000, "sha512_crypt": 5_000_000, "bcrypt": 16}  # Each is some seconds' work.
_SHORT_NAMES = {"md5": "md5_crypt", "sha256": "sha256_crypt", "sha512": "sha512_crypt", "blowfish": "bcrypt"}


def _hash(data: Any, hashtype: str = "sha1") -> str:
    return hashlib.new(hashtype, data if isinstance(data, bytes) else as_bytes(str(data))).hexdigest()


def _to_uuid(text: Any, namespace: str = "361E6D51-FAEC-444A-9079-341386DA8E2E") -> str:
    import uuid

    return str(uuid.uuid5(uuid.UUID(namespace), str(text)))


def _scheme(hashtype: str) -> str:
    scheme = _SHORT_NAMES.get(hashtype, hashtype)
    if scheme not in _SCHEMES:
        fix = suggest(hashtype, [*_SHORT_NAMES, *_SCHEMES])
        raise BadInput(f"the password hash '{hashtype}' is not supported", fix)
    return scheme


def new_salt(hashtype: str, size: int | None = None) -> str:
    alphabet = string.ascii_letters + string.digits + "./"
    return "".join(secrets.choice(alphabet) for _ in range(size or _SCHEMES[_scheme(hashtype)][0]))


def password_hash(
    password: Any,
    hashtype: str = "sha512",
    salt: Any = None,
    salt_size: int | None = None,
    rounds: int | None = None,
    ident: str | None = None,
) -> str:
    if not isinstance(password, str | bytes):
        raise TypeError("password_hash needs text; put quotes around the password, or add '| string'")
    scheme = _scheme(hashtype)
    salt = str(salt) if salt else new_salt(scheme, salt_size)
    if rounds and int(rounds) > (most := _MAX_ROUNDS.get(scheme, int(rounds))):
        raise BadInput(f"{scheme} with {rounds} rounds is past the limit of {most:,}", "Leave 'rounds' out.")
    with unmetered():
        return _crypt(password, scheme, salt, int(rounds) if rounds else _SCHEMES[scheme][1], ident)


@functools.lru_cache(maxsize=256)  # It is slow on purpose, and with a fixed salt it is the same for every node.
def _crypt(password: str | bytes, scheme: str, salt: str, rounds: int | None, ident: str | None) -> str:
    from passlib.registry import get_crypt_handler  # type: ignore[import-untyped]
    from passlib.utils.binary import bcrypt64  # type: ignore[import-untyped]

    settings: dict[str, Any] = {"salt": salt}
    if scheme != "md5_crypt":
        settings["rounds"] = rounds
    if scheme == "bcrypt":
        settings |= {"ident": ident or "2b", "salt": bcrypt64.repair_unused(salt)}
    return str(get_crypt_handler(scheme).using(**settings).hash(password))


FILTERS: dict[str, Callable[..., Any]] = {
    "checksum": lambda data: _hash(data),
    "hash": _hash,
    "md5": lambda data: _hash(data, "md5"),
    "password_hash": password_hash,
    "sha1": lambda data: _hash(data),
    "to_uuid": _to_uuid,
}
