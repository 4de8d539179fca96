"""Filters about paths. Those that look at files look on this machine."""

import glob
import ntpath
import os
from collections.abc import Callable
from typing import Any

FILTERS: dict[str, Callable[..., Any]] = {
    "basename": os.path.basename,
    "commonpath": os.path.commonpath,
    "dirname": os.path.dirname,
    "expanduser": os.path.expanduser,
    "expandvars": os.path.expandvars,
    "fileglob": lambda pattern: list(filter(os.path.isfile, sorted(glob.glob(pattern)))),
    "normpath": os.path.normpath,
    "path_join": lambda parts: parts if isinstance(parts, str) else os.path.join(*parts),
    "realpath": os.path.realpath,
    "relpath": os.path.relpath,
    "splitext": os.path.splitext,
    "win_basename": ntpath.basename,
    "win_dirname": ntpath.dirname,
    "win_splitdrive": ntpath.splitdrive,
}
