"""Filters to and from JSON, YAML and Base64."""

import base64
import datetime
import json
from collections.abc import Callable
from typing import Any

import jinja2.filters

from clusterctl.documents import yaml_data
from clusterctl.documents.text import MAX_BYTES
from clusterctl.templating.growth import require_indent
from clusterctl.templating.plain import plain
from clusterctl.templating.watchdog import SECONDS_A_YAML_CHARACTER, allow_for_input


def to_json(value: Any, vault_to_text: bool = True, preprocess_unsafe: bool = True, **options: Any) -> str:
    if not (vault_to_text and preprocess_unsafe):
        raise ValueError("vault_to_text and preprocess_unsafe can only be true")
    value = plain(value)
    require_indent(value, options.get("indent"))
    return json.dumps(value, default=_json_for, **options)


def _json_for(value: Any) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def _to_nice_json(value: Any, indent: int = 4, sort_keys: bool = True, **options: Any) -> str:
    options["separators"] = ",", ": "
    return to_json(value, indent=indent, sort_keys=sort_keys, **options)


def _to_yaml(value: Any, default_flow_style: bool | None = None, **options: Any) -> str:
    return yaml_data.dump(plain(value), default_flow_style=default_flow_style, **options)


def _to_nice_yaml(value: Any, indent: int = 4, default_flow_style: bool = False, **options: Any) -> str:
    return _to_yaml(value, default_flow_style, indent=indent, **options)


def _from_yaml(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    documents = _from_yaml_all(text)
    if len(documents) > 1:
        raise ValueError("the text holds several YAML documents; use from_yaml_all")
    return documents[0] if documents else None


def _from_yaml_all(text: Any) -> Any:
    if text is None:
        return []
    if not isinstance(text, str):
        return text
    if len(text) <= MAX_BYTES:
        allow_for_input(len(text) * SECONDS_A_YAML_CHARACTER)
    return yaml_data.load_documents(text)


def _b64encode(text: Any, encoding: str = "utf-8", urlsafe: bool = False) -> str:
    data = text if isinstance(text, bytes) else str(text).encode(encoding, "surrogateescape")
    return (base64.urlsafe_b64encode if urlsafe else base64.b64encode)(data).decode()


def _b64decode(text: Any, encoding: str = "utf-8", urlsafe: bool = False) -> str:
    data = text if isinstance(text, bytes) else str(text).encode()
    return (base64.urlsafe_b64decode if urlsafe else base64.b64decode)(data).decode(encoding, "surrogateescape")


@jinja2.pass_eval_context
def _tojson(context: Any, value: Any, indent: int | None = None) -> str:
    value = plain(value)
    require_indent(value, indent)
    return jinja2.filters.do_tojson(context, value, indent)


FILTERS: dict[str, Callable[..., Any]] = {
    "b64decode": _b64decode,
    "b64encode": _b64encode,
    "from_json": lambda text: json.loads(text if isinstance(text, bytes) else str(text)),
    "from_yaml": _from_yaml,
    "from_yaml_all": _from_yaml_all,
    "to_json": to_json,
    "to_nice_json": _to_nice_json,
    "to_nice_yaml": _to_nice_yaml,
    "to_yaml": _to_yaml,
    "tojson": _tojson,
}
