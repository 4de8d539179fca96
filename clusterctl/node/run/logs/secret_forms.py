"""The ways in which programs write a secret out: escaped, quoted, percent-encoded or in Base64."""

from __future__ import annotations

import base64
import contextlib
import html
import json
import os
import re
import urllib.parse
from typing import Any, Callable, Iterable, Iterator

_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_LOGIN = re.compile(r"\A[\w.@-]+:([^/\s]{8,})\Z")
_MAX_ESCAPED_TWICE = 256
_MIN_JSON_VALUE = 16  # A shorter one in a file of credentials is a name or a kind.


def _percent(safe: str, space: str = "%20") -> Callable[[str], str]:
    return lambda text: urllib.parse.quote(os.fsencode(text), safe).replace("%20", space)


def _as_go_writes_json(text: str) -> str:
    return re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(text, ensure_ascii=False)[1:-1])


_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    _as_go_writes_json,
    lambda text: repr(text)[1:-1],
    lambda text: repr(text + '"')[1:-2],  # As part of a text with both kinds of quotes.
    lambda text: repr(os.fsencode(text))[2:-1],
    lambda text: text.replace("'", "''"),  # YAML and SQL.
    lambda text: text.replace("'", "'\\''"),  # bash's `set -x`.
    lambda text: text.replace("'", "'\"'\"'"),  # shlex.
    lambda text: re.sub(r'([$`"\\])', r"\\\1", text),  # bash's `export -p`.
    lambda text: re.sub(r"([^\w/.:=@%+-])", r"\\\1", text),  # bash's `printf %q`.
    html.escape,
    _percent(""),
    _percent("/"),
    _percent("", space="+"),
    _percent("!*'()"),  # JavaScript's encodeURIComponent.
    _percent("!$&'()*+,;="),  # A URL's login, as RFC 3986 allows it.
    _percent("!#$%&'()*+,/:;=?@[]"),  # A whole URL.
    lambda text: re.sub("%..", lambda code: code[0].lower(), _percent("")(text)),
)


def forms_of(secrets: Iterable[bytes]) -> tuple[set[bytes], set[bytes]]:
    """Those in which they can still be read, and those in Base64 or hex. By line, as output is hidden by line."""
    whole = {os.fsdecode(secret).strip() for secret in secrets}
    parts = whole | {part.strip() for secret in whole for part in _parts_of(secret) if re.search(r"\w", part)}
    written = {os.fsencode(form) for part in parts for form in _escaped(part) if "\n" not in form and "\r" not in form}
    encodings = {form for part in parts - {""} for form in _encoded(os.fsencode(part))}
    return written - {b""}, encodings - {b""}


def _parts_of(secret: str) -> set[str]:
    """What a program may take out of it: its lines, a login's password, the values of a JSON file."""
    parts = {*secret.splitlines(), *_LOGIN.findall(secret)}
    for password in _URL_PASSWORD.findall(secret):
        parts |= {password, urllib.parse.unquote(password)}
    with contextlib.suppress(ValueError, RecursionError):
        parts.update(text for text in _texts_in(json.loads(secret)) if len(text) >= _MIN_JSON_VALUE)
    return parts


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.splitlines()
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _escaped(text: str) -> set[str]:
    """Itself too. A second round gives a URL inside JSON, or the `repr` of JSON."""
    forms = {text}
    for _ in range(2 if len(text) <= _MAX_ESCAPED_TWICE else 1):
        forms |= {escape(form) for form in forms for escape in _ESCAPES}
    return forms


def _encoded(secret: bytes) -> set[bytes]:
    """Base64 depends on what comes before, as the user's name does in a Basic header. So there are three ways."""
    forms = {secret.hex().encode()}
    for before in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            whole = encode(bytes(before) + secret)
            # Without the characters that share bits with their neighbours; and as the end of what was encoded.
            start = (before * 8 + 5) // 6
            forms |= {whole[start : (before + len(secret)) * 8 // 6], whole[start:]}
    return forms
