"""A first line such as `#jinja2: lstrip_blocks: True`, which sets Jinja's options for one template."""

import ast
from contextlib import suppress
from typing import Any

from jinja2 import TemplateSyntaxError

from clusterctl.errors import suggest

_HEADER = "#jinja2:"
_SWITCHES = {"keep_trailing_newline", "lstrip_blocks", "trim_blocks"}
_OPTIONS = _SWITCHES | {"line_comment_prefix", "line_statement_prefix", "newline_sequence"}
_OPTIONS |= {f"{kind}_{end}_string" for kind in ("block", "comment", "variable") for end in ("start", "end")}


def has_header(source: str) -> bool:
    return source.startswith(_HEADER)


def split_header(source: str) -> tuple[dict[str, Any], str]:
    """The options, of which a header has at least one, and the rest of the template."""
    if not has_header(source):
        return {}, source
    header, _, rest = source.removeprefix(_HEADER).partition("\n")
    return dict(map(_option, header.split(","))), rest


def _option(pair: str) -> tuple[str, Any]:
    name, _, written = (part.strip() for part in pair.partition(":"))
    if name not in _OPTIONS:
        raise TemplateSyntaxError(f"'{name}' is no option for {_HEADER} {suggest(name, _OPTIONS)}", 1)
    with suppress(ValueError, SyntaxError):
        if isinstance(value := ast.literal_eval(written), int if name in _SWITCHES else str):
            return name, value
    raise TemplateSyntaxError(f"'{name}' must be {'True or False' if name in _SWITCHES else 'text in quotes'}", 1)
