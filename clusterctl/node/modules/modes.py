"""File modes as playbooks write them: in octal, or as chmod's clauses."""

from __future__ import annotations

import functools
import re
import subprocess

from clusterctl.node.modules.task import Failed
from clusterctl.node.system_files import read

_CLAUSE = re.compile(r"([ugoa]*)((?:[-+=][rwxXstugo]*)+)")
_CHANGE = re.compile(r"([-+=])([^-+=]*)")
_CLASSES = {"u": 0o4700, "g": 0o2070, "o": 0o1007, "a": 0o7777}
_PERMISSIONS = {"r": 0o444, "w": 0o222, "x": 0o111, "s": 0o6000, "t": 0o1000}


def parse_mode(written: str | int) -> str | int:
    """A number, or symbolic clauses that are known to be well formed."""
    if isinstance(written, str) and re.fullmatch(r"(0o)?[0-7]+", written.strip()):
        written = int(written, 8)
    if isinstance(written, int) and 0 <= written <= 0o7777:
        return written
    if isinstance(written, str) and all(map(_CLAUSE.fullmatch, written.split(","))):
        return written
    raise Failed(f"the mode '{written}' is not valid: give one such as '0644' or 'u=rw,go=r'")


def symbolic_mode(clauses: str, mode: int, is_folder: bool, umask: int) -> int:
    """What `clauses` make of `mode`. As in Ansible and unlike in GNU chmod, `=` clears a folder's set-id bits too."""
    for who, changes in _CLAUSE.findall(clauses):
        affected = sum({_CLASSES[letter] for letter in who}) if who and "a" not in who else _CLASSES["a"]
        for operator, letters in _CHANGE.findall(changes):
            bits = 0
            for letter in letters:
                bits |= _bits_of(letter, mode, is_folder)
            bits &= affected if who else ~umask
            mode = mode | bits if operator == "+" else mode & ~bits if operator == "-" else mode & ~affected | bits
    return mode


def _bits_of(letter: str, mode: int, is_folder: bool) -> int:
    if letter == "X":
        return 0o111 if is_folder or mode & 0o111 else 0
    if letter in "ugo":
        return (mode >> 3 * "ogu".index(letter) & 0o7) * 0o111
    return _PERMISSIONS[letter]


@functools.lru_cache(maxsize=None)
def current_umask() -> int:
    """os.umask can only read it by changing it, under the feet of other threads."""
    found = re.search(r"^Umask:\s*(\d+)", read("/proc/self/status"), re.MULTILINE)
    return int(found[1] if found else subprocess.check_output(["/bin/sh", "-c", "umask"]), 8)
