"""The sending end: listing a tree a page at a time, and reading its files only while they stay as listed."""

from __future__ import annotations

import contextlib
import itertools
import os
import posixpath
import re
import stat
from typing import Callable, Iterator, Tuple, TypedDict

from clusterctl.node import trees
from clusterctl.node.files import identity_of
from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.transfer.model import KINDS, Entry, Trouble, checksum, is_scratch, stamp_of

PAGE_ENTRIES = 1000
UNREADABLE_FIX = "Make it readable, or leave it out. On nodes, 'pull --become' reads as root."
CHANGING_FIX = "Try again once nothing is writing to it."
_LINK_FIX = "It was left out. Exclude it, or add --keep-links to send links as they are."
END_OF_NAME = "\0"

# A file's place on this machine, its stamp when it was listed, an offset and a length.
Span = Tuple[str, str, int, int]
# A regular expression for `marked` paths, and whether those that match are left out. The last that matches decides.
Rule = Tuple[str, bool]
# Is given a path, its place on this machine and whether a link led there. It tells whether to leave that out.
Screen = Callable[[str, str, bool], bool]


class Page(TypedDict):
    entries: list[Entry]
    troubles: list[Trouble]
    special: list[str]
    dangling: list[str]  # Links among the entries that lead to nothing at the source either.
    is_last: bool


_walks: dict[str, Iterator[Entry | OSError | Refusal]] = {}


def find(path: str) -> tuple[str, int]:
    """Where it really is, and its type and mode."""
    try:
        mode = os.stat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        fix = "Patterns are not expanded: name the folder, and use --exclude." if "*" in path else "Check its spelling."
        raise Refusal(f"{path} does not exist", fix) from None
    except PermissionError:
        raise Refusal(f"{path} cannot be read", UNREADABLE_FIX) from None
    if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
        raise Refusal(f"{path} is neither a file nor a folder", "Save what it gives to a file first.")
    if not os.access(path, os.R_OK):
        raise Refusal(f"{path} cannot be read", UNREADABLE_FIX)
    if stat.S_ISREG(mode) and not os.path.getsize(path):
        with open(path, "rb") as file:
            if file.read(1) and not os.path.getsize(path):
                raise Refusal(f"{path} is made up as it is read", "Save what it gives to a file first.")
    return os.path.realpath(path), mode


def visible_folders(claims: list[str]) -> list[str]:
    """The destinations that this machine sees too. To list one would be to copy the copy, without end."""
    return [os.path.realpath(os.path.dirname(claim)) for claim in claims if os.path.exists(claim)]


def next_page(
    walk_id: str, root: str, rules: list[Rule], avoided: list[str], follows: bool = False, screen: Screen | None = None
) -> Page:
    """With `follows`, a link that leaves the tree is listed as what it leads to."""
    walk = _walks.setdefault(walk_id, _walk(root, rules, avoided, follows, screen))
    found = list(itertools.islice(walk, PAGE_ENTRIES))
    page: Page = {"entries": [], "troubles": [], "special": [], "dangling": [], "is_last": len(found) < PAGE_ENTRIES}
    for each in found:
        if isinstance(each, (FileNotFoundError, NotADirectoryError)):
            page["troubles"].append(vanished(each.filename))
        elif isinstance(each, OSError):
            page["troubles"].append((describe_os_error(each), UNREADABLE_FIX))
        elif isinstance(each, Refusal):
            page["troubles"].append((each.problem, each.fix))
        elif each["kind"] == "special":
            page["special"].append(each["path"])
        else:
            page["entries"].append(each)
            if follows and each["kind"] == "link" and not each["stamp"]:
                page["dangling"].append(each["path"])
    if page["is_last"]:
        del _walks[walk_id]
    return page


def _walk(
    root: str, rules: list[Rule], avoided: list[str], follows: bool, screen: Screen | None
) -> Iterator[Entry | OSError | Refusal]:
    """Unsorted, since one folder can hold millions of names."""
    top = describe("", root)
    yield top
    opened = [(top, os.scandir(root), [trees.Root(root, "")])] if top["kind"] == "folder" else []
    while opened:
        folder, children, roots = opened[-1]
        try:
            child = next(children, None)
            if child is None:
                opened.pop()
                folder = folder.copy()
                folder["kind"] = "end"
                yield folder
                continue
            path, location = posixpath.join(folder["path"], child.name), child.path
            link = trees.resolve_link(location, path, roots) if follows and child.is_symlink() else None
            is_followed = link is not None and link.leaves
            is_folder = os.path.isdir(location) if is_followed else child.is_dir(follow_symlinks=False)
            if is_scratch(child.name) or location in avoided or is_excluded(path, is_folder, rules):
                continue
            if link:
                _check_link(location, link, rules, avoided)
            if link and is_followed:
                location, roots = link.real, [*roots, trees.Root(link.real, path)]
            if screen and screen(path, location, is_followed):
                continue
            entry = describe(path, location)
            if link and not is_followed:
                entry["link"] = link.text
            if entry["kind"] == "folder":
                opened.append((entry, os.scandir(location), roots))
            yield entry
        except (OSError, Refusal) as error:
            yield error


def _check_link(location: str, link: trees.Link, rules: list[Rule], avoided: list[str]) -> None:
    if link.leads == trees.ABOVE:
        raise Refusal(trees.endless(location, link), _LINK_FIX)
    if link.leads == trees.OUTSIDE and link.real in avoided:
        raise Refusal(f"the link {location} leads to the folder that receives the copy", _LINK_FIX)
    if link.leads == trees.INSIDE and rules and os.path.exists(location):
        *above, target = itertools.accumulate(link.path.split("/"), posixpath.join)
        is_left_out = target != "." and is_excluded(target, os.path.isdir(location), rules)
        if is_left_out or any(is_excluded(folder, True, rules) for folder in above):
            raise Refusal(f"the link {location} leads to {link.path}, which is excluded", _LINK_FIX)


def vanished(location: str) -> Trouble:
    """It may live on under a name that the walk has passed."""
    return f"{location} was moved or removed before it was sent, and was left out", CHANGING_FIX


def is_excluded(path: str, is_folder: bool, rules: list[Rule]) -> bool:
    subject = marked(path, is_folder)
    return next((excludes for pattern, excludes in reversed(rules) if re.search(pattern, subject)), False)


def marked(path: str, is_folder: bool) -> str:
    return path + END_OF_NAME + ("d" if is_folder else "f")


def describe(path: str, location: str) -> Entry:
    status = os.lstat(location)
    kind = KINDS.get(stat.S_IFMT(status.st_mode), "special")
    stamp = stamp_of(status) if kind == "file" else ""
    if kind == "link":
        with contextlib.suppress(OSError):
            stamp = identity_of(os.stat(location))
    return {
        "path": path,
        "kind": kind,
        "mode": stat.S_IMODE(status.st_mode),
        "mtime": status.st_mtime_ns,
        "size": status.st_size if kind == "file" else 0,
        "stamp": stamp,
        "link": os.readlink(location) if kind == "link" else "",
    }


def read(spans: list[Span]) -> list[bytes | Trouble]:
    return [_read(*span) for span in spans]


def digests(spans: list[Span]) -> list[str | Trouble]:
    return [checksum(each) if isinstance(each, bytes) else each for each in read(spans)]


def _read(location: str, stamp: str, offset: int, length: int) -> bytes | Trouble:
    try:
        with contextlib.suppress(FileNotFoundError):
            # It may be a link that the walk followed. One that has taken a file's place fails the stamp.
            file = os.open(location, os.O_RDONLY | os.O_NONBLOCK)
            try:
                data = os.pread(file, length, offset)
                if len(data) == length and stamp_of(os.fstat(file)) == stamp:
                    return data
            finally:
                os.close(file)
    except OSError as error:
        return f"{location}: {error.strerror}", UNREADABLE_FIX
    return f"{location} changed while it was being sent, and was left out", CHANGING_FIX
