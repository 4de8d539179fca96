"""A file or folder as the source of a transfer."""

import posixpath
import secrets
from collections.abc import AsyncIterator, Iterable

from clusterctl.errors import BadInput, NodeError
from clusterctl.node.transfer import source
from clusterctl.node.transfer.model import Entry
from clusterctl.transfer.ends import Call, Source, with_deadline
from clusterctl.transfer.patterns import rule_for

_FIELDS = {"path": str, "kind": str, "mode": int, "mtime": int, "size": int, "stamp": str, "link": str}


def exclusion_rules(patterns: Iterable[str]) -> list[source.Rule]:
    rules = []
    for pattern in patterns:
        rule = rule_for(pattern.removeprefix(".") if pattern.startswith("./") else pattern)
        if not rule:
            raise BadInput(f"--exclude '{pattern}' is not a pattern", "Write it as in .gitignore: '*.tmp' or 'logs/'.")
        rules.append(rule)
    return rules


def own_name(path: str) -> str | None:
    """None where the spelling asks for a folder's contents: `data/`, `.` or `~`."""
    name = posixpath.basename(path)
    return None if name in ("", ".", "..") or (name == path and name.startswith("~")) else name


def tree_source(
    call: Call,
    root: str,
    rules: list[source.Rule],
    avoided: list[str],
    follows: bool = False,
    screen: source.Screen | None = None,
) -> Source:
    """A `screen` is only for a source on this machine."""

    async def pages() -> AsyncIterator[source.Page]:
        walk_id = secrets.token_hex(12)
        while True:
            page = await with_deadline(call)(source.next_page, walk_id, root, rules, avoided, follows, screen)
            if not all(map(_is_valid, page["entries"])):
                raise NodeError("sent a listing that makes no sense", "Nothing of it was written.")
            yield page
            if page["is_last"]:
                return

    return Source(call, pages, lambda entry: posixpath.join(root, entry["path"]) if entry["path"] else root)


def _is_valid(entry: Entry) -> bool:
    if not isinstance(entry, dict) or {key: type(value) for key, value in entry.items()} != _FIELDS:
        return False
    in_range = 0 <= entry["size"] < 2**50 and abs(entry["mtime"]) < 2**90
    return in_range and entry["kind"] in ("file", "link", "folder", "end") and "\0" not in entry["link"]
