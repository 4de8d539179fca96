"""A random password that is kept in a file on this machine, so that every node and every run gets the same one."""

import fcntl
import os
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from clusterctl.documents.text import as_bytes
from clusterctl.documents.vault import is_encrypted
from clusterctl.errors import BadInput
from clusterctl.node.files import write_atomically
from clusterctl.templating.filters.digests import new_salt, password_hash
from clusterctl.templating.filters.numbers import chance
from clusterctl.templating.lookups.terms import with_inline_options
from clusterctl.templating.scope import Scope

_SETS = {name: getattr(string, name) for name in string.__all__ if isinstance(getattr(string, name), str)}
_RECORD = re.compile(r"(.*?)(?: salt=(\S*)(?: ident=(\S*))?)?\Z", re.DOTALL)


def password_lookup(
    terms: list[Any],
    scope: Scope,
    *,
    length: Any = 20,
    chars: Any = ("ascii_letters", "digits", ".,:-_"),
    encrypt: str | None = None,
    ident: str | None = None,
    seed: Any = None,
) -> list[Any]:
    given = {"length": length, "chars": chars, "encrypt": encrypt, "ident": ident, "seed": seed}
    passwords = []
    for term in terms:
        name, options = with_inline_options("password", term, given)
        if not name:
            raise BadInput("the lookup 'password' needs a file", "Give /dev/null for one that is not kept.")
        path = Path(scope.get("playbook_dir", ""), os.path.expanduser(name))
        try:
            record = _completed("", options) if name == os.devnull else _kept_in(path, options)
        except OSError as error:
            raise BadInput(f"cannot keep a password in {path} on this machine: {error.strerror}") from None
        password, salt, kept_ident = _RECORD.findall(record)[0]
        if options["encrypt"]:
            password = password_hash(password, options["encrypt"], salt, ident=kept_ident)
        passwords.append(password)
    return passwords


def _completed(record: str, options: dict[str, Any]) -> str:
    """With a password, and with a salt if it is to be hashed."""
    record = record or _new_password(int(options["length"]), options["chars"], options["seed"])
    _, salt, ident = _RECORD.findall(record)[0]
    if options["encrypt"] and not salt:
        record += f" salt={new_salt(options['encrypt'])}"
    if options["encrypt"] == "bcrypt" and not ident:
        record += f" ident={options['ident'] or '2b'}"
    elif ident and options["ident"] not in (None, ident):
        raise BadInput(f"the password was kept with ident={ident}, not {options['ident']}")
    return record


def _new_password(length: int, chars: Any, seed: Any) -> str:
    if isinstance(chars, str):
        chars = [","] * (",," in chars) + chars.split(",")
    alphabet = "".join(_SETS.get(each, each) for each in chars).replace('"', "").replace("'", "")
    if length < 1 or not alphabet:
        raise BadInput("a password needs a 'length' of 1 or more, and some 'chars'")
    source = chance(seed)
    return "".join(source.choice(alphabet) for _ in range(length))


def _kept_in(path: Path, options: dict[str, Any]) -> str:
    path = path.resolve()
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
    with _locked(path.parent):
        data = path.read_bytes() if path.exists() else b""
        if is_encrypted(data):
            raise BadInput(f"{path} is encrypted with Ansible Vault", "Read it with the lookup 'file'.")
        kept = data.decode(errors="surrogateescape").rstrip()
        if (record := _completed(kept, options)) != kept:
            if path.exists() and not path.is_file():
                raise BadInput(f"cannot keep a password in {path}, which is not a file")
            write_atomically(path, as_bytes(record + "\n"))
    return record


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Against another clusterctl that is making the same password."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
