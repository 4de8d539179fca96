"""Filling a job's variables into its values, which keep their places."""

import contextlib
import re
from collections.abc import Collection
from typing import Any

from clusterctl.documents.fields import Fields, truth
from clusterctl.documents.text import as_bytes, refuse_pasted_space
from clusterctl.documents.values import Items, Table, Text
from clusterctl.errors import BadInput
from clusterctl.runs.job.keys import JOB, SECTIONS
from clusterctl.templating.substitution import JobScope

MAX_WORD_BYTES = 128 * 1024 - 1  # Linux's limit on one argument or variable.

# Under these keys, an expression may give a list.
_LISTS = {name for section in (JOB, *SECTIONS) for name, key in section.items() if key.kind.takes_list}


def filled(fields: Fields, scope: JobScope, keys: Collection[str]) -> Fields:
    """Only those keys, with their expressions worked out."""
    written = fields.table
    entries = {key: _filled(value, scope, key in _LISTS) for key, value in written.items() if key in keys}
    return Fields(Table(written.place, entries, written.key_places), "the job", keys, written.place)


def _filled(value: Any, scope: JobScope, may_be_list: bool) -> Any:
    if isinstance(value, Table):
        entries = {key: _filled(item, scope, may_be_list or key in _LISTS) for key, item in value.items()}
        return Table(value.place, entries, value.key_places)
    if isinstance(value, Items):
        items = Items(value.place)
        for item in value:
            result = _filled(item, scope, may_be_list)
            items.extend(result if isinstance(item, Text) and isinstance(result, Items) else [result])
        return items
    result = scope.resolve(value)
    if may_be_list and isinstance(result, list):
        return Items(value.place, (_word(each, value) for each in result))
    return _word(result, value)


def _word(result: Any, written: Text) -> Text:
    if isinstance(result, list | dict):
        problem = f"'{written}' gives a {type(result).__name__} where a single value belongs"
        raise BadInput(problem, "Turn it into text, with a filter such as to_json or join.", written.place)
    if "\0" in str(result) or len(as_bytes(str(result))) > MAX_WORD_BYTES:
        raise BadInput("a value is longer than 128 KiB or has a NUL character", "Put it in a file.", written.place)
    if not written.quoted:
        refuse_pasted_space(written[:1] + written[-1:], written.place)
    return Text(str(result), written.place, written.quoted)


def holds(fields: Fields, key: str, scope: JobScope) -> bool:
    """Whether a condition is true. One that is left out is."""
    if fields.text(key) is None:
        return True
    written = fields.table[key].strip()  # A block scalar ends in a newline, which would turn any result into text.
    result = scope.resolve(Text(written, fields.table[key].place), is_condition=True)
    if not isinstance(result, str):
        return bool(result)
    with contextlib.suppress(ValueError):
        return truth(result)
    if written.rfind("{{") == 0 and written.endswith("}}"):
        return bool(result)
    whole = re.sub(r"\{\{\s*|\s*\}\}", "", written)
    fix = f'Write all of it as one expression: {key}: "{{{{ {whole} }}}}"'
    raise BadInput(f"'{key}' must be true or false", fix, fields.place_of(key))
