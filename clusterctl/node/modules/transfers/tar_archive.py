"""Unpacking with GNU tar, whose options a task may give."""

from __future__ import annotations

import calendar
import os
import re
import stat

from clusterctl.node.modules.modes import current_umask
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.modules.transfers.members import Member, Unpacking

_NAME = r'"((?:\\.|[^"\\])*)"'
_LISTED = re.compile(rf'(\S)(\S{{9}})[^"]*?(?: (\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d)\S*)? +{_NAME}(?: link to {_NAME})?')
_DIFFERENCE = re.compile(rf"{_NAME}: (.*)")
_ESCAPES = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v"))
# With these, tar would write elsewhere than its listing says.
_LEADS_ELSEWHERE = re.compile(r"-[a-zA-Z]*[CP].*|--(abs|dir|one-t).*")


class TarArchive:
    def __init__(self, task: Task, wanted: Unpacking) -> None:
        self.task = task
        self.wanted = wanted
        if refused := [option for option in wanted.extra_opts if _LEADS_ELSEWHERE.fullmatch(option)]:
            raise Failed(f"'{refused[0]}' in 'extra_opts' is not supported: only 'dest' says where files go")
        options = ("--list", "--verbose", "--numeric-owner", "--full-time", "--utc")
        listing = task.ask(self._argv(*options))
        if listing.returncode != 0:
            raise Failed(f"it is not a zip file, and tar cannot read it:\n{listing.stderr.strip()}")
        self.members = [parse_member(line) for line in listing.stdout.split("\n") if line and line[0] != "V"]
        if not self.members and not wanted.exclude:
            raise Failed("the archive is empty")
        self.names = [member.name for member in self.members]

    def is_unpacked(self) -> bool:
        if not all(os.path.lexists(self.wanted.dest / member.name) for member in self.members):
            return False
        if self._has("--skip-old-files"):
            return True
        done = self.task.ask(self._argv("--diff"))
        by_name = {member.name.rstrip("/"): member for member in self.members}
        for found in filter(None, map(_DIFFERENCE.fullmatch, done.stdout.split("\n"))):
            member = by_name.get(unquoted(found[1]).rstrip("/"))
            if not member or not self._is_expected(member, found[2]):
                return False
        return done.returncode in (0, 1)

    def unpack(self) -> Result:
        argv = self._argv("--extract", *(["--keep-newer-files"] if self.wanted.keep_newer else []))
        done = self.task.run(argv)
        result = {"extract_results": {"cmd": argv, "rc": done.returncode, "out": done.stdout, "err": done.stderr}}
        if done.returncode != 0:
            raise Failed(f"tar could not unpack all of it:\n{done.stderr.strip()}", **result)
        return result

    def _is_expected(self, member: Member, difference: str) -> bool:
        """Whether unpacking again would leave the same difference."""
        status = (self.wanted.dest / member.name).lstat()
        attributes, is_root = self.wanted.attributes, os.geteuid() == 0
        if self.wanted.keep_newer and status.st_mtime >= member.mtime and not stat.S_ISDIR(status.st_mode):
            return True
        if difference in ("Uid differs", "Gid differs"):
            chosen = attributes.uid if difference == "Uid differs" else attributes.gid
            return chosen is not None or not is_root or self._has("--no-same-owner", "-o")
        if difference == "Mode differs":
            masks = not is_root or self._has("--no-same-permissions")
            return attributes.mode is not None or (masks and status.st_mode & 0o777 == member.mode & ~current_umask())
        return difference == "Mod time differs" and self._has("--touch", "-m")

    def _has(self, *options: str) -> bool:
        return any(option in self.wanted.extra_opts for option in options)

    def _argv(self, *options: str) -> list[str]:
        wanted = self.wanted
        return [
            "tar",
            f"--file={wanted.archive}",
            f"--directory={wanted.dest}",
            *options,
            *(f"--exclude={pattern.rstrip('/')}" for pattern in wanted.exclude),
            *wanted.extra_opts,
            *("--force-local", "--show-transformed-names", "--quoting-style=c", "--"),
            *wanted.include,
        ]


def parse_member(line: str) -> Member:
    if not (found := _LISTED.match(line)):
        raise Failed(f"cannot understand this line of tar's listing: {line}")
    kind, permissions, when, name, target = found.groups()
    mode = sum(0o400 >> place for place, letter in enumerate(permissions) if letter not in "-ST")
    mtime = calendar.timegm(tuple(map(int, re.findall(r"\d+", when)))) if when else 0
    name = name.rstrip("/") + "/" if kind == "d" and name else name
    return Member(unquoted(name), mode, mtime, kind == "l", target and unquoted(target))


def unquoted(text: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        return bytes([int(code, 8) if len(code) == 3 else _ESCAPES.get(code[0], code[0])])

    return os.fsdecode(re.sub(rb"\\([0-3][0-7][0-7]|.)", byte, text.encode()))
