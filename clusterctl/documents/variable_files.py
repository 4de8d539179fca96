"""Which files in group_vars/ or host_vars/ hold the variables of a group or a host."""

import os
from pathlib import Path

_SUFFIXES = ("", ".yml", ".yaml", ".json")


def variable_files(folder: Path, name: str) -> list[Path]:
    """The first of NAME, NAME.yml and so on that exists; of a folder, all of its files. Later ones win."""
    found = next((path for suffix in _SUFFIXES if os.path.exists(path := f"{folder}/{name}{suffix}")), None)
    return _files_under(Path(found)) if found else []


def _files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = []
    for entry in sorted(path.iterdir()):
        is_left_by_an_editor = entry.name.startswith(".") or entry.name.endswith("~")
        if entry.suffix in _SUFFIXES and not is_left_by_an_editor:
            files += _files_under(entry)
    return files
