"""Comparing one entry with what has its name, and making folders and links."""

from __future__ import annotations

import contextlib
import os
import stat

from clusterctl.node.files import identity_of, is_same_time
from clusterctl.node.transfer.assembly import FILE_MODE_BITS
from clusterctl.node.transfer.model import ABSENT, BLOCK_BYTES, KINDS, MAY_DIFFER, UP_TO_DATE, Entry, scratch_name
from clusterctl.node.transfer.partials import partial_name
from clusterctl.node.transfer.tree import status_in


def obstacle(folder: int, name: str, entry: Entry, found: os.stat_result | None) -> str | None:
    """What is in the way. A file and a link can take each other's place, and nothing else can."""
    if not found:
        return None
    kind = KINDS.get(stat.S_IFMT(found.st_mode), "special file")
    if kind != entry["kind"] and {kind, entry["kind"]} != {"file", "link"}:
        return f"a {kind}, where the source has a {entry['kind']}"
    if entry["kind"] == "link" and not has_link(folder, name, entry, found) and _leads_to(folder, entry, found):
        return f"the very {kind} that the source's link points to"
    return None


def _leads_to(folder: int, link: Entry, found: os.stat_result) -> bool:
    """From where the link is, as on shared storage, or from where it would be."""
    if link["stamp"] == identity_of(found):
        return True
    try:
        reached = os.stat(link["link"], dir_fd=folder, follow_symlinks=not stat.S_ISLNK(found.st_mode))
    except OSError:
        return False
    return os.path.samestat(reached, found)


def compare_file(folder: int, name: str, entry: Entry, found: os.stat_result | None) -> int:
    if found and stat.S_ISREG(found.st_mode):
        looks_same = (found.st_size, found.st_mode & FILE_MODE_BITS) == (entry["size"], entry["mode"] & FILE_MODE_BITS)
        return UP_TO_DATE if looks_same and is_same_time(found, entry["mtime"]) else MAY_DIFFER
    return MAY_DIFFER if entry["size"] > BLOCK_BYTES and status_in(folder, partial_name(name)) else ABSENT


def require_writable(folder: int) -> None:
    """So that nothing travels in vain. Only a real attempt is sure, and gives the reason."""
    if not os.access(".", os.W_OK, dir_fd=folder):
        probe = scratch_name(os.urandom(16), "tmp")
        os.close(os.open(probe, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))
        os.unlink(probe, dir_fd=folder)


def has_link(folder: int, name: str, entry: Entry, found: os.stat_result | None) -> bool:
    return bool(found and stat.S_ISLNK(found.st_mode) and os.readlink(name, dir_fd=folder) == entry["link"])


def make_link(folder: int, name: str, entry: Entry) -> None:
    temporary = scratch_name(os.urandom(16), "tmp")
    os.symlink(entry["link"], temporary, dir_fd=folder)
    with contextlib.suppress(OSError):
        os.utime(temporary, ns=(entry["mtime"], entry["mtime"]), dir_fd=folder, follow_symlinks=False)
    try:
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(temporary, dir_fd=folder)
        raise


def make_folder(folder: int, name: str, entry: Entry, found: os.stat_result | None) -> None:
    """It stays writable until its contents are in."""
    if not found:
        with contextlib.suppress(FileExistsError):
            os.mkdir(name, entry["mode"] & 0o777 | stat.S_IRWXU, dir_fd=folder)
    else:
        make_writable(folder, name, found.st_mode)


def make_writable(folder: int, name: str, mode: int) -> bool:
    """Whether a folder with this mode had to be made writable."""
    is_read_only = mode & stat.S_IRWXU != stat.S_IRWXU
    if is_read_only:
        set_folder(folder, name, mode | stat.S_IRWXU, None)
    return is_read_only


def set_folder(folder: int, name: str, mode: int, mtime: int | None) -> None:
    """One that belongs to somebody else is left as it is."""
    with contextlib.suppress(OSError):
        opened = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        try:
            status = os.fstat(opened)
            if mtime is not None and not is_same_time(status, mtime):
                os.utime(opened, ns=(status.st_atime_ns, mtime))
            # A team's folder hands its group down through this bit.
            if (wanted := mode & 0o3777 | status.st_mode & stat.S_ISGID) != stat.S_IMODE(status.st_mode):
                os.fchmod(opened, wanted)
        finally:
            os.close(opened)
