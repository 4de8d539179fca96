"""Block devices and mounts."""

from __future__ import annotations

import contextlib
import os
import threading
import time

from clusterctl.node.deadlines import in_thread
from clusterctl.node.mount_table import Mount, current_mounts
from clusterctl.node.system_files import Facts, link_name, names_in, read

# Any other kind may wait for ever on a server.
_LOCAL_KINDS = ("btrfs", "ext2", "ext3", "ext4", "squashfs", "tmpfs", "vfat", "xfs")
_UNITS = ("Bytes", "KB", "MB", "GB", "TB", "PB", "EB")

# By mount point. A second gathering does not wait again for one that has not answered the first.
_unanswered: dict[str, threading.Thread] = {}


def storage(timeout: float) -> Facts:
    links: Facts = {"ids": {}, "labels": {}, "uuids": {}}
    for kind, by_device in links.items():
        folder = f"/dev/disk/by-{kind[:-1]}"
        for name in names_in(folder):
            by_device.setdefault(link_name(f"{folder}/{name}"), []).append(name)
    disks = names_in("/sys/block")
    links["masters"] = {}
    for disk in disks:
        for part in names_in(f"/sys/block/{disk}/slaves"):
            links["masters"].setdefault(part, []).append(disk)
    mounts = [each for each in current_mounts() if each.source.startswith(("/", "\\")) or ":/" in each.source]
    sizes = measure(mounts, timeout)
    return {
        "device_links": links,
        "devices": {disk: _disk(disk, links) for disk in disks},
        "mounts": [{**_mount(each, links["uuids"]), **sizes.get(each.path, {})} for each in mounts],
    }


def _disk(name: str, links: Facts) -> Facts:
    folder = f"/sys/block/{name}"
    sector = read(f"{folder}/queue/logical_block_size") or "512"
    partitions = {
        part: {
            **_extent(f"{folder}/{part}", links),
            "sectorsize": int(sector),
            "start": read(f"{folder}/{part}/start"),
            "uuid": links["uuids"].get(part, [None])[0],
        }
        for part in names_in(folder)
        if part.startswith(name)
    }
    has_device = os.path.exists(f"{folder}/device")
    described = ("model", "sas_address", "sas_device_handle", "vendor")
    return {
        **_extent(folder, links),
        **{key: (has_device and read(f"{folder}/device/{key}")) or None for key in described},
        **{key: text for key in ("serial",) if has_device and (text := read(f"{folder}/device/{key}"))},
        "host": "",
        "partitions": partitions,
        "removable": read(f"{folder}/removable"),
        "rotational": read(f"{folder}/queue/rotational"),
        "scheduler_mode": read(f"{folder}/queue/scheduler").partition("[")[2].partition("]")[0],
        "sectorsize": sector,
        "support_discard": read(f"{folder}/queue/discard_granularity"),
        "virtual": 1,
    }


def _extent(folder: str, links: Facts) -> Facts:
    sectors = int(read(f"{folder}/size") or 0)
    power = max(0, (sectors * 512).bit_length() - 1) // 10
    return {
        "holders": [read(f"/sys/block/{each}/dm/name") or each for each in names_in(f"{folder}/holders")],
        "links": {kind: by_device.get(os.path.basename(folder), []) for kind, by_device in links.items()},
        "sectors": sectors,
        "size": f"{sectors * 512 / 1024**power:.2f} {_UNITS[power]}",
    }


def _mount(mount: Mount, uuids: dict[str, list[str]]) -> Facts:
    device = os.path.basename(os.path.realpath(mount.source)) if mount.source.startswith("/dev/") else ""
    return {
        "device": mount.source,
        "dump": 0,
        "fstype": mount.kind,
        "mount": mount.path,
        "options": mount.options + ("" if mount.root == "/" else ",bind"),
        "passno": 0,
        "uuid": uuids.get(device, ["N/A"])[0],
    }


def measure(mounts: list[Mount], timeout: float) -> dict[str, Facts]:
    """By mount point, for those that answer in time."""
    sizes = {}

    def ask(path: str) -> None:
        with contextlib.suppress(OSError):
            status = os.statvfs(path)
            sizes[path] = {
                "block_available": status.f_bavail,
                "block_size": status.f_bsize,
                "block_total": status.f_blocks,
                "block_used": status.f_blocks - status.f_bavail,
                "inode_available": status.f_favail,
                "inode_total": status.f_files,
                "inode_used": status.f_files - status.f_favail,
                "size_available": status.f_frsize * status.f_bavail,
                "size_total": status.f_frsize * status.f_blocks,
            }

    # The way to a local mount can lead through a remote one.
    remote = tuple(each.path.rstrip("/") + "/" for each in mounts if each.kind not in _LOCAL_KINDS)
    asking = []
    for path in {each.path for each in mounts}:
        if not f"{path}/".startswith(remote):
            ask(path)
        elif path not in _unanswered or not _unanswered[path].is_alive():
            _unanswered[path] = in_thread(ask, path)
            asking.append(_unanswered[path])
    deadline = time.monotonic() + timeout
    for thread in asking:
        thread.join(max(0, deadline - time.monotonic()))
    return dict(sizes)
