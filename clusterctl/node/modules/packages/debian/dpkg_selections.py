from __future__ import annotations

from typing import Literal

from clusterctl.node.modules.administration import checked
from clusterctl.node.modules.packages.debian.apt_get import DPKG_LOCKS, was_locked_out
from clusterctl.node.modules.packages.locks import run_when_unlocked
from clusterctl.node.modules.packages.programs import answer_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_LOCK_SECONDS = 60


@module(diff=True)
def dpkg_selections(task: Task, *, name: str, selection: Literal["install", "hold", "deinstall", "purge"]) -> Result:
    """Hold a Debian package at its version, or let it go again.

    It waits up to a minute for dpkg's lock.
    """
    known = answer_of(task, ["dpkg", "--get-selections", "--", name]).split()
    if not known:
        raise Failed(f"dpkg does not know the package '{name}': install it first")
    selections = dict(zip(known[::2], known[1::2]))
    before = next((each for each in selections.values() if each != selection), selection)
    result: Result = {"changed": before != selection, "before": before, "after": selection}
    if result["changed"] and task.diff:
        result["diff"] = {"path": name, "before": f"{before}\n", "after": f"{selection}\n"}
    if result["changed"] and not task.check:
        argv, lines = ["dpkg", "--set-selections"], "".join(f"{each} {selection}\n" for each in selections)
        checked(run_when_unlocked(task, DPKG_LOCKS, _LOCK_SECONDS, lambda: task.ask(argv, None, lines), was_locked_out))
    return result
