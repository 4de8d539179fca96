"""These only settle their arguments. The engine then reads what they name."""

from typing import Any

from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call


@module(free_form="file", read_only=True)
async def include_tasks(call: Call, *, file: str, apply: dict[str, Any] | None = None) -> Result:
    """Run the tasks in a file, which is read when a node gets here."""
    return {"include": file, "include_args": {"file": file}}


@module({"role": "name"}, read_only=True)
async def include_role(
    call: Call,
    *,
    name: str,
    tasks_from: str = "main",
    handlers_from: str = "main",
    defaults_from: str = "main",
    vars_from: str = "main",
    public: bool = False,
    allow_duplicates: bool = True,
    rolespec_validate: bool = True,
    apply: dict[str, Any] | None = None,
) -> Result:
    """Run a role, which is read when a node gets here."""
    files = {"tasks": tasks_from, "handlers": handlers_from, "defaults": defaults_from, "vars": vars_from}
    flags = {"public": public, "allow_duplicates": allow_duplicates, "rolespec_validate": rolespec_validate}
    return {"include_args": {"name": name, **{f"{kind}_from": file for kind, file in files.items()}, **flags}}


@module(free_form="file")
def import_tasks(*, file: str) -> None:
    """Put the tasks in a file here, while the playbook is read."""


@module({"role": "name"})
def import_role(
    *,
    name: str,
    tasks_from: str = "main",
    handlers_from: str = "main",
    defaults_from: str = "main",
    vars_from: str = "main",
    public: bool = True,
    allow_duplicates: bool = True,
    rolespec_validate: bool = True,
) -> None:
    """Put a role's tasks here, while the playbook is read."""
