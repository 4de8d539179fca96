"""What a URL holds, fetched by this machine."""

import base64
import http.client
import ssl
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.templating.effort import MAX_CHARACTERS
from clusterctl.templating.filters.logic import is_on
from clusterctl.templating.scope import Scope


def url_lookup(
    terms: list[Any],
    scope: Scope,
    *,
    split_lines: Any = True,
    validate_certs: Any = True,
    ca_path: str | None = None,
    use_proxy: Any = True,
    username: str | None = None,
    password: str | None = None,
    force_basic_auth: Any = False,
    headers: dict[str, Any] | None = None,
    http_agent: str = "ansible-httpget",
    force: Any = False,
    timeout: Any = 10,
) -> list[Any]:
    sent = {"User-Agent": http_agent} | ({"Cache-Control": "no-cache"} if is_on(force) else {}) | (headers or {})
    found = []
    for term in terms:
        parts = urllib.parse.urlsplit(term)
        parts_without_login = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        request = urllib.request.Request(parts_without_login.geturl())
        for name, value in sent.items():
            _add_header(request, name, str(value))
        handlers: list[Any] = [urllib.request.ProxyHandler(None if is_on(use_proxy) else {})]
        handlers.append(urllib.request.HTTPSHandler(context=_tls(is_on(validate_certs), ca_path)))
        if login := (username, password or "") if username else _login_in(parts):
            handlers += _logging_in(request, *login, at_once=is_on(force_basic_auth))
        shown = parts_without_login._replace(query="", fragment="").geturl()  # A query may hold a token.
        text = _fetch(urllib.request.build_opener(*handlers), request, float(timeout), shown)
        lines = text.splitlines() if is_on(split_lines) else [text]
        found += [line.decode(errors="surrogateescape") for line in lines]
    return found


def _add_header(request: urllib.request.Request, name: str, value: str) -> None:
    secret = name.lower() in ("authorization", "cookie")
    (request.add_unredirected_header if secret else request.add_header)(name, value)


def _login_in(parts: urllib.parse.SplitResult) -> tuple[str, str] | None:
    return (parts.username, parts.password or "") if parts.username else None


def _logging_in(request: urllib.request.Request, user: str, password: str, at_once: bool) -> list[Any]:
    if at_once:
        _add_header(request, "Authorization", "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode())
        return []
    logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    logins.add_password(None, f"{request.type}://{request.host}", user, password)
    return [urllib.request.HTTPBasicAuthHandler(logins), urllib.request.HTTPDigestAuthHandler(logins)]


def _tls(validate: bool, ca_path: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_path)
    if not validate:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _fetch(opener: urllib.request.OpenerDirector, request: urllib.request.Request, timeout: float, shown: str) -> bytes:
    try:
        with opener.open(request, timeout=timeout) as response:
            data: bytes = response.read(MAX_CHARACTERS + 1)
            cut_short = getattr(response, "length", None)
    except urllib.error.HTTPError as error:
        raise BadInput(f"{shown} answered {error.code} {error.reason}") from None
    except (OSError, http.client.HTTPException, ValueError) as error:
        quotes_request = isinstance(error, ValueError | http.client.InvalidURL) and not isinstance(error, OSError)
        reason = "the URL or a header is not valid" if quotes_request else getattr(error, "reason", error)
        raise BadInput(f"cannot fetch {shown} from this machine: {reason}") from None
    if len(data) > MAX_CHARACTERS:
        raise BadInput(f"{shown} is larger than {MAX_CHARACTERS >> 20} MiB", "Fetch it with get_url.")
    if cut_short:
        raise BadInput(f"the answer from {shown} was cut short")
    return data
