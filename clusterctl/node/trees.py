"""Walking a tree that is to be copied. A link that leaves the tree would dangle in the copy, so it is followed."""

from __future__ import annotations

import os
import shutil
import stat
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

from clusterctl.node.refusal import Refusal

INSIDE, OUTSIDE, ABOVE, NOWHERE = "inside", "outside", "above", "nowhere"
# A virtual environment's Python, which must be that of the machine that it is used on.
INTERPRETER = "interpreter"


class Root(NamedTuple):
    """A folder that is being copied: the top, or one that a link was followed to."""

    real: str
    path: str  # In the copy.


class Link(NamedTuple):
    leads: str  # INSIDE holds whether or not anything is there. ABOVE is to a folder that has the tree in it.
    real: str
    text: str  # For the link in the copy.
    path: str = ""  # Of its target in the copy, if that is INSIDE.

    @property
    def leaves(self) -> bool:
        """Whether a copy needs its content."""
        return self.leads in (OUTSIDE, ABOVE)


class Found(NamedTuple):
    path: str  # Empty for the top.
    location: str
    status: os.stat_result
    link: str  # Its text, if it stays a link.


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def resolve_link(location: str, path: str, roots: Sequence[Root]) -> Link:
    """`roots` are those that the walk has entered on its way to the link, outermost first."""
    text, real = os.readlink(location), os.path.realpath(location)
    for root in reversed(roots):
        if is_within(real, root.real):
            target = os.path.normpath(os.path.join(root.path, os.path.relpath(real, root.real)))
            spelled = os.path.join(os.path.relpath(os.path.dirname(location), root.real), text)
            if root is not roots[-1] or os.path.normpath(spelled).partition("/")[0] in ("", ".."):
                text = os.path.relpath(f"/{target}", f"/{os.path.dirname(path)}")
            return Link(INSIDE, real, text, target)
    folder, name = os.path.split(location)
    if name.startswith("python") and os.path.exists(os.path.join(os.path.dirname(folder), "pyvenv.cfg")):
        return Link(INTERPRETER, real, text)
    try:
        mode = os.stat(location).st_mode
    except PermissionError:
        return Link(OUTSIDE, real, text)  # Whoever follows it will say so.
    except OSError:
        mode = 0
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
        return Link(NOWHERE, real, text)
    return Link(ABOVE if any(is_within(root.real, real) for root in roots) else OUTSIDE, real, text)


def endless(location: str, link: Link) -> str:
    return f"the link {location} leads to {link.real}, a folder above it, so its content cannot be copied"


def walk(
    top: str, skips: Callable[[str], bool] = lambda _: False, follows: Callable[[str], bool] = lambda _: True
) -> Iterator[Found]:
    """Files, folders and links, each folder before its contents. `skips` and `follows` are given paths below `top`."""

    def visit(path: str, location: str, roots: list[Root]) -> Iterator[Found]:
        status = os.lstat(location)
        if stat.S_ISLNK(status.st_mode):
            link = resolve_link(location, path, roots)
            if not link.leaves or not follows(path):
                yield Found(path, location, status, link.text)
            elif link.leads == ABOVE:
                raise Refusal(endless(location, link), "Remove the link.")
            else:
                yield from visit(path, link.real, [*roots, Root(link.real, path)])
        elif stat.S_ISREG(status.st_mode):
            yield Found(path, location, status, "")
        elif stat.S_ISDIR(status.st_mode):
            yield Found(path, location, status, "")
            for name in sorted(os.listdir(location)):
                if not skips(below := os.path.join(path, name)):
                    yield from visit(below, os.path.join(location, name), roots)

    os.stat(top)  # So that an error names it as it was given.
    real = os.path.realpath(top)
    yield from visit("", real, [Root(real, "")])


def copy(tree: Iterable[Found], target: str, may_link: bool = False) -> None:
    """`target` is the new top. Files keep their modes and times, and folders stay writable."""
    for path, location, status, link in tree:
        new = os.path.join(target, path) if path else target
        os.makedirs(os.path.dirname(new), 0o700, exist_ok=True)
        if link:
            os.symlink(link, new)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(new, status.st_mode & 0o777 | 0o700)
        elif not (may_link and _link(location, new)):
            shutil.copy2(location, new)


def _link(location: str, new: str) -> bool:
    try:
        os.link(location, new)
    except OSError:
        return False
    return True
