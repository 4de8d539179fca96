"""Decisions about URLs: what may be shown, which proxy to use, and what follows a redirect."""

from __future__ import annotations

import contextlib
import ipaddress
import re
import string
from typing import Mapping
from urllib.parse import quote, unquote, urlsplit

# The second form is a password with a slash that should have been escaped.
_PASSWORD = re.compile(r"(://[^/:\s\[]*):(?:[^/\s]*|(?!\d+/)\S*?)@")
_TOKEN = re.compile(r"(https?://)[^/:\s]+@")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def without_password(text: str) -> str:
    """Of a URL, or of a text that quotes some. A name with no password is taken for a token."""
    return _TOKEN.sub(r"\1********@", _PASSWORD.sub(r"\1:********@", text))


def split_login(url: str) -> tuple[str, tuple[str, str] | None]:
    """The URL as it goes on the wire, and the name and password that were in it."""
    parts = urlsplit(url)
    login, has_login, host = parts.netloc.rpartition("@")
    name, _, password = login.partition(":")
    path, query = (quote(part, safe=string.punctuation, errors="surrogateescape") for part in parts[2:4])
    bare = parts._replace(netloc=host, path=path, query=query, fragment="").geturl()
    return bare, (unquote(name), unquote(password)) if has_login else None


def may_share_credentials(first: str, later: str) -> bool:
    """Only with the same server, though it may move from plain HTTP to HTTPS."""
    old, new = (
        (parts.hostname, parts.scheme, parts.port or _DEFAULT_PORTS.get(parts.scheme))
        for parts in map(urlsplit, (first, later))
    )
    return old == new or (old[0] == new[0] and (old[1:], new[1:]) == (("http", 80), ("https", 443)))


def method_after_redirect(policy: str, status: int, method: str) -> str | None:
    """None if the redirect is not followed. The policies are those of uri's `follow_redirects`."""
    safe = method in ("GET", "HEAD")
    if status not in (301, 302, 303, 307, 308) or policy in ("none", "no") or (policy == "safe" and not safe):
        return None
    if policy == "urllib2" and not safe and (method != "POST" or status > 303):
        return None
    keeps_method = safe or status > 303 or (status == 301 and method != "POST")
    return method if keeps_method else "GET"


def proxy_for(url: str, *environments: Mapping[str, str]) -> str | None:
    """A later environment overrides an earlier one, and a name in lower case overrides one in upper case."""

    def setting(name: str) -> str:
        found = (each[key] for each in reversed(environments) for key in (name, name.upper()) if key in each)
        return next(found, "")

    parts = urlsplit(url)
    proxy = setting(f"{parts.scheme}_proxy") if parts.scheme in _DEFAULT_PORTS else ""
    exempt = (entry.strip().lower() for entry in setting("no_proxy").split(","))
    if not proxy or any(_covers(entry, parts.hostname or "", parts.netloc.lower()) for entry in exempt if entry):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, host_and_port: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    return entry == "*" or any(f".{name}".endswith("." + entry.lstrip(".")) for name in (host, host_and_port))
