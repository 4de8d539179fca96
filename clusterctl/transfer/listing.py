"""A file or folder as the source of a transfer."""

import posixpath
import secrets
from collections.abc import AsyncIterator, Iterable

from pathspec import GitIgnoreSpec

from clusterctl.errors import BadInput, NodeError
from clusterctl.node.transfer import source
from clusterctl.node.transfer.model import Entry
from clusterctl.transfer.ends import Call, Source

_FIELDS = {"path": str, "kind": str, "mode": int, "mtime": int, "size": int, "stamp": str, "link": str}


def exclusion_rules(patterns: Iterable[str]) -> list[source.Rule]:
    """As regular expressions, since nodes have no pathspec."""
    rules = []
    for pattern in patterns:
        try:
            compiled = GitIgnoreSpec.from_lines([pattern.removeprefix(".") if pattern.startswith("./") else pattern])
            found = [(each.regex.pattern, bool(each.include)) for each in compiled.patterns if each.regex]
        except ValueError:
            found = []
        if not found:
            raise BadInput(f"--exclude '{pattern}' is not a pattern", "Write it as in .gitignore: '*.tmp' or 'logs/'.")
        rules += found
    return rules


def own_name(path: str) -> str | None:
    """None where the spelling asks for a folder's contents: `data/`, `.` or `~`."""
    name = posixpath.basename(path)
    return None if name in ("", ".", "..") or (name == path and name.startswith("~")) else name


def tree_source(call: Call, root: str, rules: list[source.Rule], avoided: list[str]) -> Source:
    async def pages() -> AsyncIterator[source.Page]:
        walk_id = secrets.token_hex(12)
        while True:
            page = await call(source.next_page, walk_id, root, rules, avoided)
            if not all(map(_is_sound, page["entries"])):
                raise NodeError("sent a listing that makes no sense", "Nothing of it was written.")
            yield page
            if page["is_last"]:
                return

    return Source(call, pages, lambda entry: posixpath.join(root, entry["path"]) if entry["path"] else root)


def _is_sound(entry: Entry) -> bool:
    if not isinstance(entry, dict) or {key: type(value) for key, value in entry.items()} != _FIELDS:
        return False
    in_range = 0 <= entry["size"] < 2**50 and abs(entry["mtime"]) < 2**90
    return in_range and entry["kind"] in ("file", "link", "folder", "end") and "\0" not in entry["link"]
