from __future__ import annotations

import contextlib
import json
import os
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode, urljoin

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.modules.transfers import download_file
from clusterctl.node.modules.transfers.http import open_url, request_from
from clusterctl.node.modules.transfers.response import Response
from clusterctl.node.modules.transfers.urls import without_password

_CONTENT_TYPES = {"json": "application/json", "form-urlencoded": "application/x-www-form-urlencoded"}
# Headers become keys of the result, where these would let a server steer the play.
_RESERVED_KEY = re.compile(r"changed|diff|failed|rc|results|skipped|unreachable|warnings|(_|ansible_|clusterctl).*")


@module(aliases={"user": "url_username", "password": "url_password"}, check=False, secrets=("url_password",))
def uri(
    task: Task,
    *,
    url: str,
    method: str = "GET",
    body: Any = None,
    body_format: Literal["raw", "json", "form-urlencoded"] = "raw",
    status_code: list[int] | None = None,
    return_content: bool = False,
    dest: str | None = None,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    creates: str | None = None,
    removes: str | None = None,
    force: bool = False,
    follow_redirects: Literal["safe", "all", "none", "urllib2", "yes", "no"] = "safe",
    headers: dict[str, str] | None = None,
    unredirected_headers: list[str] | None = None,
    http_agent: str = "clusterctl",
    url_username: str | None = None,
    url_password: str | None = None,
    force_basic_auth: bool = False,
    use_netrc: bool = True,
    timeout: int = 30,
    validate_certs: bool = True,
    ca_path: str | None = None,
    client_cert: str | None = None,
    client_key: str | None = None,
    use_proxy: bool = True,
    decompress: bool = True,
) -> Result:
    """Make an HTTP request from the node.

    The login and the task's own headers are not sent on when a redirect leads to another server. The result's `url`
    has no password.
    """
    if creates and task.path(creates).exists():
        return {"changed": False, "stdout": f"skipped, since '{task.expand(creates)}' exists"}
    if removes and not task.path(removes).exists():
        return {"changed": False, "stdout": f"skipped, since '{task.expand(removes)}' does not exist"}
    if not re.fullmatch("[A-Za-z]+", method):
        raise Failed("'method' must be one word, such as GET")
    path = task.path(dest) if dest else None
    attributes = Attributes.parse(task, mode, owner, group)
    content_type = {"Content-Type": _CONTENT_TYPES[body_format]} if body_format in _CONTENT_TYPES else {}
    request = request_from(locals())
    request = replace(
        request,
        method=method.upper(),
        headers={**content_type, **download_file.cache_headers(path, force), **request.headers},
        body=encode_body(body, body_format),
        ca_path=ca_path,
        follow_redirects=follow_redirects,
    )
    started = time.monotonic()
    try:
        with open_url(task, request) as response:
            result = _read(task, response, status_code or [200], return_content, path, attributes)
    except Failed as failure:
        result = {"failed": True, "msg": failure.problem, "status": -1, "url": without_password(url)}
        result.update({"redirected": False, **({"content": ""} if return_content else {})})
    return {"changed": False, **result, "elapsed": int(time.monotonic() - started)}


def encode_body(body: Any, body_format: str) -> bytes | None:
    if isinstance(body, str):
        return os.fsencode(body)
    if body_format == "json":
        return json.dumps(body).encode()
    if body is None:
        return None
    if body_format == "raw":
        raise Failed("'body' must be text, unless 'body_format' is json or form-urlencoded")
    try:
        pairs = [(name, value) for name, value in (body.items() if isinstance(body, dict) else body)]
    except (TypeError, ValueError):
        raise Failed("the 'body' of a form must be a mapping, or a list of pairs") from None
    fields = [(name, each) for name, value in pairs for each in (value if isinstance(value, list) else [value])]
    return urlencode([(name, value) for name, value in fields if value is not None]).encode()


def _read(
    task: Task, response: Response, wanted: list[int], return_content: bool, dest: Path | None, attributes: Attributes
) -> Result:
    result = _described(response)
    is_json = bool(re.fullmatch(r"(.*\+)?(json|javascript)", response.headers.get_content_subtype()))
    needs_content = return_content or is_json
    accepted = response.status in wanted
    if not accepted:
        expected = " or ".join(map(str, wanted))
        result.update(failed=True, msg=f"the server answered {response.status} {response.reason}, not {expected}")
    target = download_file.target_of(dest, response) if dest else None
    if target and accepted and response.status != 304:
        with download_file.received(task, response, target) as temporary:
            content = temporary.read_bytes() if needs_content else b""
            download_file.move_into_place(task, temporary, target, attributes)
        result["changed"] = True
    else:
        # A body that nobody wants may be large, or endless.
        content = response.content() if needs_content or not response.succeeded else b""
        if target and accepted and target.is_file():
            result["changed"] = attributes.apply(task, target)
    text = _decoded(content, response.headers.get_content_charset("utf-8"))
    if return_content:
        result["content"] = text
    if is_json:
        with contextlib.suppress(ValueError, RecursionError):
            result["json"] = json.loads(text)
    if accepted and not needs_content and not response.succeeded:
        result["body"] = text
    return {**result, "path": str(target), **summary_of(target)} if target else result


def _described(response: Response) -> Result:
    headers = {
        name.lower().replace("-", "_"): ", ".join(response.headers.get_all(name, [])) for name in response.headers
    }
    result: Result = {name: value for name, value in headers.items() if not _RESERVED_KEY.fullmatch(name)}
    if "location" in result:
        with contextlib.suppress(ValueError):
            result["location"] = urljoin(response.url, result["location"])
    if response.succeeded:
        result["cookies"] = {cookie.name: cookie.value for cookie in response.cookies}
        result["cookies_string"] = "; ".join(f"{cookie.name}={cookie.value}" for cookie in response.cookies)
    url = without_password(response.url if response.redirected else response.asked)
    return {**result, "status": response.status, "url": url, "redirected": response.redirected, "msg": response.summary}


def _decoded(content: bytes, charset: str) -> str:
    try:
        return content.decode(charset, "replace")
    except (LookupError, ValueError):
        return content.decode(errors="replace")
