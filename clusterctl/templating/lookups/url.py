"""What a URL holds, fetched by this machine."""

import re
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.node.modules.task import Task
from clusterctl.node.modules.transfers.http import Request, open_url
from clusterctl.node.modules.transfers.response import NotFetched
from clusterctl.node.modules.transfers.urls import without_password
from clusterctl.templating.effort import MAX_CHARACTERS
from clusterctl.templating.filters.logic import is_on
from clusterctl.templating.scope import Scope
from clusterctl.templating.watchdog import unmetered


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
        request = Request(
            str(term),
            headers={name: str(value) for name, value in sent.items()},
            username=username,
            password=password,
            force_basic_auth=is_on(force_basic_auth),
            use_netrc=False,
            timeout=float(timeout),
            validate_certs=is_on(validate_certs),
            ca_path=ca_path,
            use_proxy=is_on(use_proxy),
        )
        with unmetered():
            text = _fetch(request)
        lines = text.splitlines() if is_on(split_lines) else [text]
        found += [line.decode(errors="surrogateescape") for line in lines]
    return found


def _fetch(request: Request) -> bytes:
    shown = re.split(r"[?#]", without_password(request.url))[0]  # A query may hold a token.
    data = bytearray()
    try:
        with open_url(Task(check=False, diff=False, environment={}), request) as response:
            if not response.succeeded:
                raise BadInput(f"{shown} answered {response.status} {response.reason}")
            for block in response.blocks():
                data += block
                if len(data) > MAX_CHARACTERS:
                    raise BadInput(f"{shown} is larger than {MAX_CHARACTERS >> 20} MiB", "Fetch it with get_url.")
    except NotFetched as failure:
        raise BadInput(f"cannot fetch {shown} from this machine: {failure.reason}") from None
    return bytes(data)
