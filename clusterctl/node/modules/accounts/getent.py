from __future__ import annotations

from typing import Any

from clusterctl.node.modules.administration import complaint, program
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_WITH_COLONS = ("passwd", "shadow", "group", "gshadow")
_NO_SUCH_KEY = 2


@module()
def getent(
    task: Task,
    *,
    database: str,
    key: str | None = None,
    service: str | None = None,
    split: str | None = None,
    fail_key: bool = True,
) -> Result:
    """Look up users, groups, hosts and the like, as the fact `getent_DATABASE`."""
    if split == "":
        raise Failed("'split' is empty: give the character between the fields, or leave it out")
    options = [f"--service={service}"] if service else []
    done = task.ask([program(task, "getent"), *options, "--", database, *([] if key is None else [key])])
    if done.returncode == _NO_SUCH_KEY and fail_key:
        raise Failed(f"the database {database} has no '{key}'")
    if done.returncode not in (0, _NO_SUCH_KEY):
        raise Failed(complaint(done))
    entries = parse_entries(done.stdout, split or (":" if database in _WITH_COLONS else None))
    return {"ansible_facts": {f"getent_{database}": {key: None} if done.returncode else entries}}


def parse_entries(text: str, separator: str | None) -> dict[str, list[Any]]:
    """A key's fields, or a list of such if it has several lines."""
    entries: dict[str, list[Any]] = {}
    for key, *fields in filter(None, (line.split(separator) for line in text.splitlines())):
        entries.setdefault(key, []).append(fields)
    return {key: lines if len(lines) > 1 else lines[0] for key, lines in entries.items()}
