"""What a URL holds, fetched by this machine."""

import re
from typing import Any

from clusterctl.errors import BadInput, Unsupported
from clusterctl.node.modules.task import Task
from clusterctl.node.modules.transfers.http import Request, open_url
from clusterctl.node.modules.transfers.response import NotFetched
from clusterctl.node.modules.transfers.urls import without_password
from clusterctl.templating.effort import MAX_CHARACTERS
from clusterctl.templating.filters.logic import is_on
from clusterctl.templating.scope import Scope
from clusterctl.templating.watchdog import unmetered

_VARIABLE = "ansible_lookup_url_"
# The options that have only one behaviour here, with the values that mean it.
_FIXED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("ciphers", "unix_socket", "unredir_headers"), ()),
    "follow_redirects": ("urllib2", "all", "safe", "yes", "true"),
    "use_gssapi": ("false", "no"),
}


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
    force_basic_auth: Any = None,
    headers: dict[str, Any] | None = None,
    http_agent: str | None = None,
    force: Any = None,
    timeout: Any = None,
) -> list[Any]:
    def chosen(given: Any, name: str, default: Any) -> Any:
        return scope.get(f"{_VARIABLE}{name}") or default if given is None else given

    for name, ours in _FIXED.items():
        if str(chosen(None, name, "")).lower() not in ("", *ours):
            raise Unsupported(f"clusterctl cannot honour {_VARIABLE}{name}", "Take it out, or fetch with get_url.")
    sent = {"User-Agent": chosen(http_agent, "agent", "ansible-httpget")}
    sent |= ({"Cache-Control": "no-cache"} if is_on(chosen(force, "force", False)) else {}) | (headers or {})
    found = []
    for term in terms:
        request = Request(
            str(term),
            headers={name: str(value) for name, value in sent.items()},
            username=username,
            password=password,
            force_basic_auth=is_on(chosen(force_basic_auth, "force_basic_auth", False)),
            use_netrc=False,
            timeout=float(chosen(timeout, "timeout", 10)),
            validate_certs=is_on(validate_certs),
            ca_path=chosen(ca_path, "ca_path", None),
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
