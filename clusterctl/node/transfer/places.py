"""What a path that the user typed means on this node."""

from __future__ import annotations

import os

from clusterctl.node.refusal import Refusal


def expand(path: str, controller_home: str, as_root: bool) -> tuple[str, str]:
    """The absolute path, and the home folder that it may be relative to."""
    home = os.path.expanduser("~")
    is_in_theirs = controller_home not in ("/", home) and f"{path}/".startswith(f"{controller_home}/")
    if is_in_theirs and not os.access(controller_home, os.F_OK if as_root else os.X_OK):
        quoted = f"'~{path[len(controller_home) :]}'"
        fix = f"If your shell put that in place of ~, quote it to mean the node's home: {quoted}"
        raise Refusal(f"cannot enter {controller_home}, which is your home folder on the controller", fix)
    expanded = os.path.expanduser(path)
    if expanded.startswith("~"):
        raise Refusal(f"has no user '{path[1:].partition('/')[0]}'", f"For a name that starts with ~, write ./{path}")
    return os.path.join(home, expanded), home


def landing(path: str, home: str, name: str | None, is_folder: bool) -> tuple[str, str]:
    """The folder and the name that a pushed source gets. It has no `name` if only its contents were asked for."""
    real = os.path.realpath(path)
    names_a_parent = os.path.basename(path) in ("", ".", "..") or real == os.path.realpath(home)
    if name and (names_a_parent or (not is_folder and os.path.isdir(real))):
        real = os.path.join(real, name)  # The user did not name it, so a link there is not followed.
    if real == "/":
        raise Refusal("cannot push a folder's contents into /", "Push each folder in it to its own path.")
    return os.path.split(real)


def refresh(folder: str) -> None:
    """NFS remembers that a name was absent until it looks at the folder again."""
    os.listdir(folder)
