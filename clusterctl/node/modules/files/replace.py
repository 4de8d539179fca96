from __future__ import annotations

import re

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.files import editor
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


@module(editor.PATH_ALIASES, diff=True, edits=True)
def replace(
    task: Task,
    *,
    path: str,
    regexp: str,
    replace: str = "",
    after: str | None = None,
    before: str | None = None,
    encoding: str = "utf-8",
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    backup: bool = False,
    validate: str | None = None,
    unsafe_writes: bool = False,
) -> Result:
    """Replace every match of a regular expression in a file."""
    target = task.path(path)
    pattern = editor.compiled("regexp", regexp, re.MULTILINE)
    old = editor.read_original(target, False)
    try:
        text = old.decode(encoding, "surrogateescape")
        if not (span := _section(text, after, before)):
            return {"changed": False, "rc": 0, "msg": "'after' or 'before' matches nothing in the file"}
        section, count = pattern.subn(replace, text[slice(*span)])
        edited = text[: span[0]] + section + text[span[1] :]
        new = old if edited == text else edited.encode(encoding, "surrogateescape")
    except (re.error, IndexError) as error:
        raise Failed(f"'replace' does not fit 'regexp': {error}") from None
    except (LookupError, UnicodeError) as error:
        raise Failed(f"cannot edit {target} as {encoding}: {error}") from None
    attributes = Attributes.parse(task, mode, owner, group)
    message = "" if new == old else f"{count} replaced"
    options = {"backup": backup, "validate": validate, "unsafe_writes": unsafe_writes}
    return {**editor.save(task, target, old, new, attributes, **options), "rc": 0, "msg": message}


def _section(text: str, after: str | None, before: str | None) -> tuple[int, int] | None:
    expression = f"{after or ''}(?P<section>.*{'?' if after and before else ''}){before or ''}"
    pattern = editor.compiled("after' or 'before", expression, re.DOTALL)
    # Without `after`, trying each start in turn would find nothing more, in quadratic time.
    match = pattern.search(text) if after else pattern.match(text)
    return match.span("section") if match and match["section"] is not None else None
