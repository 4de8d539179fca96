from __future__ import annotations

from typing import Literal

from clusterctl.node.modules.accounts.shadow import change_account, find_group, id_range, options
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


@module(edits=True)
def group(
    task: Task,
    *,
    name: str,
    state: Literal["present", "absent"] = "present",
    gid: int | None = None,
    system: bool = False,
    non_unique: bool = False,
    force: bool = False,
    gid_min: int | None = None,
    gid_max: int | None = None,
) -> Result:
    """Add, renumber or remove a group.

    It needs the shadow programs (groupadd), so BusyBox will not do.
    """
    if non_unique and gid is None:
        raise Failed("'non_unique' needs 'gid'")
    old = find_group(name)
    number = options({"-g": gid, "-o": non_unique})
    result: Result = {"changed": False}
    if state == "absent":
        if old:
            result = change_account(task, "groupdel", options({"-f": force}), name)
    elif not old:
        arguments = [*number, *options({"-r": system}), *id_range("GID", gid_min, gid_max)]
        result = change_account(task, "groupadd", arguments, name)
    elif gid not in (None, old.gr_gid):
        result = change_account(task, "groupmod", number, name)
    if task.check and bool(old) != (state == "present"):
        return result
    now = find_group(name)
    return {**result, "name": name, "state": state, **({"gid": now.gr_gid, "system": system} if now else {})}
