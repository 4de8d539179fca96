"""The node's users and groups, and the programs that change them."""

from __future__ import annotations

import contextlib
import grp
import pwd
from pathlib import Path
from typing import NamedTuple

from clusterctl.node.modules.administration import checked, program
from clusterctl.node.modules.task import Failed, Result, Task


class Secrets(NamedTuple):
    """A user's line of /etc/shadow. A number that is not set is -1."""

    password: str = ""
    minimum: int = -1
    maximum: int = -1
    warning: int = -1
    inactive: int = -1
    expiry: int = -1


def find_user(name: str) -> pwd.struct_passwd | None:
    with contextlib.suppress(KeyError, ValueError):
        return pwd.getpwnam(name)
    return None


def find_group(name: str) -> grp.struct_group | None:
    with contextlib.suppress(KeyError, ValueError):
        return grp.getgrnam(name)
    return None


def require_group(name_or_id: str) -> grp.struct_group:
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return grp.getgrgid(int(name_or_id))
    if found := find_group(name_or_id):
        return found
    raise Failed(f"there is no group '{name_or_id}': create it first")


def secrets_of(name: str) -> Secrets:
    for line in Path("/etc/shadow").read_text(errors="replace").splitlines():
        if (fields := line.split(":"))[0] == name and len(fields) > 7:
            return Secrets(fields[1], *(int(each or -1) for each in fields[3:8]))
    return Secrets()


def options(values: dict[str, object]) -> list[str]:
    """True is a bare flag. None and False are left out."""
    given = {flag: value for flag, value in values.items() if value is not None and value is not False}
    return [word for flag, value in given.items() for word in ([flag] if value is True else [flag, str(value)])]


def id_range(kind: str, least: int | None, most: int | None) -> list[str]:
    limits = {"MIN": least, "MAX": most}
    return [word for end, limit in limits.items() if limit is not None for word in ("-K", f"{kind}_{end}={limit}")]


def change_account(task: Task, tool: str, arguments: list[str], name: str) -> Result:
    if task.check:
        return {"changed": True}
    done = task.run([program(task, tool), *arguments, "--", name])
    checked(done, name=name, **({} if tool.startswith("group") else {"rc": done.returncode}))
    output = {"stdout": done.stdout, "stderr": done.stderr}
    return {"changed": True, **{stream: text for stream, text in output.items() if text}}


def set_password(task: Task, name: str, hashed: str) -> None:
    """Through a pipe, since anyone on the node can read a program's arguments."""
    if not task.check:
        done = task.ask([program(task, "chpasswd"), "-e"], stdin=f"{name}:{hashed}\n")
        checked(done, name=name, rc=done.returncode)
