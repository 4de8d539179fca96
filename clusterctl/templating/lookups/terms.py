"""Options that are written inside a term, as in `lookup('password', 'file length=8')`."""

import re
from collections.abc import Mapping
from typing import Any

from clusterctl.errors import BadInput, suggest

_OPTION = re.compile(r"""(?:^|\s+)(\w+)=("[^"]*"|'[^']*'|\S*)""")


def with_inline_options(lookup: str, term: Any, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """What is left of the term, and the options with its own laid over them."""
    merged = dict(options)
    for name, value in _OPTION.findall(str(term)):
        if name not in options:
            raise BadInput(f"the lookup '{lookup}' has no option '{name}'", suggest(name, options))
        merged[name] = value[1:-1] if len(value) > 1 and value[0] == value[-1] in "\"'" else value
    return _OPTION.sub("", str(term)).strip(), merged
