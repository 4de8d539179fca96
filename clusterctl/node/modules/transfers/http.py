"""Fetching a URL from a node, through the proxies of the task's environment."""

from __future__ import annotations

import base64
import contextlib
import netrc
import os
import ssl
import urllib.request
from dataclasses import dataclass, field, replace
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any, Sequence
from urllib.parse import urljoin, urlsplit

from clusterctl.node.files import replacing
from clusterctl.node.modules.task import Task
from clusterctl.node.modules.transfers import urls
from clusterctl.node.modules.transfers.response import Response, explaining_faults

_MAX_REDIRECTS = 10
_PLAIN_HANDLERS: dict[str, type[urllib.request.BaseHandler]] = {
    "file": urllib.request.FileHandler,
    "ftp": urllib.request.FTPHandler,
    "http": urllib.request.HTTPHandler,
}
# Any other header may hold a token, so it is not sent on to another server.
_HARMLESS_HEADERS = ("accept", "cache-control", "content-", "if-modified-since", "range", "user-agent")
_SHARED_PARAMETERS = (
    "url", "force_basic_auth", "use_netrc", "timeout", "validate_certs", "client_cert", "client_key", "use_proxy",
    "decompress",
)  # fmt: skip


@dataclass(frozen=True)
class Request:
    url: str
    method: str = "GET"
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None
    username: str | None = None
    password: str | None = None
    force_basic_auth: bool = False
    use_netrc: bool = True
    timeout: float = 30  # Of each wait for the server, not of the whole.
    validate_certs: bool = True
    ca_path: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    use_proxy: bool = True
    follow_redirects: str = "all"
    unredirected_headers: Sequence[str] = ()
    decompress: bool = True
    proxy_schemes: Sequence[str] = ("http",)  # As in urllib, the tunnel for an https URL is asked for without TLS.


def request_from(parameters: dict[str, Any]) -> Request:
    """From the parameters that `get_url` and `uri` share."""
    return Request(
        **{name: parameters[name] for name in _SHARED_PARAMETERS},
        headers={"User-Agent": parameters["http_agent"], **(parameters["headers"] or {})},
        username=parameters["url_username"],
        password=parameters["url_password"],
        unredirected_headers=parameters["unredirected_headers"] or (),
    )


def read_url(task: Task, url: str, validate_certs: bool = True) -> bytes:
    with open_url(task, Request(url, validate_certs=validate_certs)) as response:
        response.require_success()
        return response.content()


def download(task: Task, url: str, target: Path, validate_certs: bool = True) -> None:
    """`target` appears only once it is whole. Check mode is the caller's business."""
    with open_url(task, Request(url, validate_certs=validate_certs)) as response:
        response.require_success()
        with replacing(target, 0o666) as file:
            response.save(task, file)


def open_url(task: Task, request: Request) -> Response:
    """Any answer is returned, whatever its status. It fails only where there is none."""
    asked = request.url
    cookies = CookieJar()
    with explaining_faults(asked):
        if urlsplit(asked).scheme not in ("http", "https", "ftp", "file"):
            raise OSError("it is not an http, https, ftp or file URL")
        for redirects in range(_MAX_REDIRECTS + 1):
            request = _with_login(task, request)
            stream = _send_and_log_in(task, request, cookies)
            response = Response(asked, request.url, redirects > 0, cookies, stream, request.decompress)
            method = urls.method_after_redirect(request.follow_redirects, response.status or 0, request.method)
            if method is None or "Location" not in response.headers:
                return response
            stream.close()
            request = _redirected(request, response.headers["Location"], method)
        raise OSError("there are too many redirects")


def for_other_url(request: Request, url: str) -> Request:
    """Credentials go along only to the same server."""
    if urls.may_share_credentials(request.url, url):
        return replace(request, url=url)
    headers = {name: value for name, value in request.headers.items() if name.lower().startswith(_HARMLESS_HEADERS)}
    return replace(request, url=url, headers=headers, username=None, password=None)


def _redirected(request: Request, location: str, method: str) -> Request:
    url = urljoin(request.url, os.fsdecode(location.encode("latin-1")))
    if urlsplit(url).scheme not in ("http", "https", "ftp"):
        raise OSError("it redirects to something other than a server")
    dropped = {name.lower() for name in request.unredirected_headers}
    headers = {name: value for name, value in request.headers.items() if name.lower() not in dropped}
    if "authorization" in dropped:
        request = replace(request, force_basic_auth=False)
    if method != request.method:
        headers = {name: value for name, value in headers.items() if not name.lower().startswith("content-")}
        request = replace(request, body=None)
    return for_other_url(replace(request, method=method, headers=headers), url)


def _with_login(task: Task, request: Request) -> Request:
    if urlsplit(request.url).scheme == "ftp":
        return request  # urllib takes its login from the URL.
    url, login = urls.split_login(request.url)
    request = replace(request, url=url)
    if request.username:
        return request
    if login:
        return replace(request, username=login[0], password=login[1])
    if request.use_netrc and "authorization" not in map(str.lower, request.headers):
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            path = task.path(task.environ.get("NETRC") or "~/.netrc")
            if entry := netrc.netrc(str(path)).authenticators(urlsplit(url).hostname or ""):
                return replace(request, username=entry[0], password=entry[2], force_basic_auth=True)
    return request


def _send_and_log_in(task: Task, request: Request, cookies: CookieJar) -> Any:
    if not request.username:
        return _send(task, request, cookies)
    basic = _basic(request.username, request.password or "")
    stream = _send(task, request, cookies, basic if request.force_basic_auth else None)
    if stream.getcode() != 401 or request.force_basic_auth:
        return stream
    challenges = (each.partition(" ") for each in stream.headers.get_all("WWW-Authenticate", []))
    offered = {scheme.lower(): details for scheme, _, details in challenges}
    if not offered.keys() & {"basic", "digest"}:
        return stream
    stream.close()
    return _send(task, request, cookies, _digest(request, offered["digest"]) if "digest" in offered else basic)


def _basic(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(os.fsencode(f"{name}:{password}")).decode()


def _digest(request: Request, challenge: str) -> str:
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    passwords.add_password(None, request.url, request.username or "", request.password or "")
    details: Any = urllib.request.parse_keqv_list([*filter(None, urllib.request.parse_http_list(challenge))])
    wire = urllib.request.Request(request.url, request.body, method=request.method)
    return f"Digest {urllib.request.HTTPDigestAuthHandler(passwords).get_authorization(wire, details)}"


def _send(task: Task, request: Request, cookies: CookieJar, authorization: str | None = None) -> Any:
    headers = {"User-Agent": "clusterctl", **request.headers}
    wire = urllib.request.Request(request.url, request.body, headers, method=request.method)
    if authorization:
        wire.add_header("Authorization", authorization)
    # Not build_opener(): its handlers would read the agent's environment, and follow redirects with every header.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPCookieProcessor(cookies))
    if request.use_proxy and (proxy := urls.proxy_for(request.url, os.environ, task.environment)):
        address, login = urls.split_login(proxy)
        if (parts := urlsplit(address)).scheme not in request.proxy_schemes:
            raise OSError("only a proxy whose URL starts with http:// is supported")
        if login and parts.scheme == wire.type == "https":  # urllib asks any proxy for a tunnel in plain text.
            raise OSError("the proxy's password would travel without TLS. To allow that, start its URL with http://")
        wire.set_proxy(parts.netloc, parts.scheme)
        if login:
            wire.add_header("Proxy-Authorization", _basic(*login))
    opener.add_handler(_handler_for(task, request, wire.type))
    return opener.open(wire, timeout=request.timeout)


def _handler_for(task: Task, request: Request, scheme: str) -> urllib.request.BaseHandler:
    if handler := _PLAIN_HANDLERS.get(scheme):
        return handler()
    authorities = str(task.path(request.ca_path)) if request.ca_path else task.environment.get("SSL_CERT_FILE")
    context = ssl.create_default_context(cafile=authorities, capath=task.environment.get("SSL_CERT_DIR"))
    if not request.validate_certs:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if request.client_cert:
        key = task.path(request.client_key) if request.client_key else None
        context.load_cert_chain(task.path(request.client_cert), key, password="")  # Else OpenSSL would prompt.
    return urllib.request.HTTPSHandler(context=context)
