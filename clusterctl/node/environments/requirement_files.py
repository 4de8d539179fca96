"""Gathering requirements files, with those that they include, so that they can be sent."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Callable

from clusterctl.node.refusal import Refusal

_INCLUDE = re.compile(r"\s*(-r|-c|--requirement(?=[\s=])|--constraint(?=[\s=]))[\s=]*(?!\s|\w+://)(.+?)\s*$")
_COMMENT = re.compile(r"(^|\s)#.*")


def gather(path: Path, files: dict[str, str], read: Callable[[Path], str], above: tuple[Path, ...] = ()) -> str:
    """Add it to `files`, and give its name there. Comments are left out, so that they cause no rebuild."""
    if path.resolve() in above:
        raise Refusal(f"{path} includes itself")
    name = f"{len(files) + 1}-{re.sub(r'[^A-Za-z0-9_.-]', '_', path.name)}"
    files[name] = ""
    for written in read(path).splitlines():
        line = _COMMENT.sub("", written).rstrip()
        if include := _INCLUDE.match(line):
            inner = path.parent / include[2].strip("'\"")
            line = f"{include[1]} {gather(inner, files, read, (*above, path.resolve()))}"
        files[name] += f"{line}\n" if line else ""
    return name


def write(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
