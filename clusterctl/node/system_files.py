"""Reading the small files that describe a machine. One that is missing or closed to us says nothing."""

from __future__ import annotations

import os
from typing import Any, Dict

Facts = Dict[str, Any]


def read(path: str) -> str:
    """Without `open`, whose buffering and decoding cost more than the reading."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return ""
    try:
        return b"".join(iter(lambda: os.read(descriptor, 65536), b"")).decode(errors="replace").strip()
    except OSError:
        return ""
    finally:
        os.close(descriptor)


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def link_name(path: str) -> str:
    """The last part of a link's target."""
    try:
        return os.path.basename(os.readlink(path))
    except OSError:
        return ""


def assignments(text: str) -> dict[str, str]:
    """Lines such as NAME="value"."""
    lines = (line.strip().partition("=") for line in text.splitlines())
    return {name: value.strip("\"' ") for name, equals, value in lines if equals and not name.startswith("#")}


def init_environment() -> dict[str, str]:
    """Of the first process. In a container, that has what the image and the provider set."""
    return dict(entry.partition("=")[::2] for entry in read("/proc/1/environ").split("\0"))


def container_kind() -> str:
    """The name of what made the container that we are in. Empty outside one."""
    container = init_environment().get("container") or read("/run/systemd/container")
    return container or ("docker" if os.path.exists("/.dockerenv") else "")
