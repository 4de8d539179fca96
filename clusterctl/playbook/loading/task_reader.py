"""Reading one task."""

from dataclasses import replace

from clusterctl.documents.values import Table
from clusterctl.errors import BadInput, suggest
from clusterctl.playbook.catalogue import module_named
from clusterctl.playbook.loading import keywords
from clusterctl.playbook.loading.invocation import Invocation
from clusterctl.playbook.loading.value_checks import listed, mapping, only_keys, variable_name
from clusterctl.playbook.model import Inherited, Loop, Retry, Task
from clusterctl.templating import ansible
from clusterctl.templating.lookups import LOOKUP_NAMES, find_lookup

INCLUDES = ("include_role", "include_tasks")


def read_task(table: Table, invocation: Invocation, outer: Inherited, is_handler: bool) -> Task:
    module = invocation.module
    allowed = keywords.INCLUDE if module.name in INCLUDES else keywords.TASK
    allowed |= {invocation.key, *_with_keys(table), *(keywords.HANDLER_ONLY if is_handler else ())}
    only_keys(table, allowed, module.name if module.name in INCLUDES else "a task")
    inherited = keywords.inherit(outer, table)
    if invocation.key == "local_action":
        inherited = replace(inherited, settings=inherited.settings | {"delegate_to": "localhost"})
    invocation.check(inherited.module_defaults.get(module.name, {}), table.place)
    if table.get("async") and module.runs_on_controller:
        raise BadInput(f"{module.name} cannot run with 'async'", "Remove it.", table.place_of("async"))
    if module.name == "meta" and _loop(table):
        raise BadInput("meta cannot have a loop", "Remove it.", table.place)
    if module.name == "meta" and invocation.arguments.get("action") == "end_role" and not outer.roles:
        raise BadInput("there is no role here to end", "Use end_host.", table.place)
    retries = table.get("until") is not None or table.get("retries") is not None
    return Task(
        name=_name(table) or module.name,
        place=table.place,
        module=module,
        keywords=inherited,
        arguments=invocation.arguments,
        argument_templates=invocation.templates,
        loop=_loop(table),
        retry=Retry(keywords.conditions(table, "until"), table.get("retries"), table.get("delay")) if retries else None,
        register=variable_name(table["register"], table.place_of("register")) if table.get("register") else None,
        listen=tuple(map(str, listed(table.get("listen")))),
        changed_when=keywords.conditions(table, "changed_when"),
        failed_when=keywords.conditions(table, "failed_when"),
        time_limit=table.get("async"),
        poll=table.get("poll"),
        outer=outer if module.name in INCLUDES else None,
    )


def refused_task(table: Table, outer: Inherited, refusal: BadInput) -> Task:
    """Stands in for a step that cannot run. It has the step's conditions, so that it may never be reached."""
    cannot_loop = any(str(key).rpartition(".")[2] in ("block", "import_role", "import_tasks") for key in table)
    try:
        loop = None if cannot_loop else _loop(table)
    except BadInput:
        loop = None
    return Task(
        name=_name(table) or "An unsupported task",
        place=table.place,
        module=module_named("fail"),
        keywords=keywords.guard(outer, table),
        loop=loop,
        register=str(table["register"]) if table.get("register") else None,
        listen=tuple(map(str, listed(table.get("listen")))),
        refusal=refusal,
    )


def _name(table: Table) -> str:
    name = table.get("name")
    return name if isinstance(name, str) else "" if name is None else str(name)


def _with_keys(table: Table) -> list[str]:
    return [key for key in table if str(key).startswith("with_")]


def _loop(table: Table) -> Loop | None:
    keys = [key for key in ("loop", *_with_keys(table)) if table.get(key) is not None]
    if not keys:
        return None
    if len(keys) > 1:
        raise BadInput(f"the task has both '{keys[0]}' and '{keys[1]}'", "Keep one.", table.place_of(keys[1]))
    lookup = None if keys[0] == "loop" else str(keys[0]).removeprefix("with_")
    if lookup is not None and not find_lookup(lookup):
        fix = suggest(keys[0], (f"with_{name}" for name in LOOKUP_NAMES))
        raise BadInput(f"'{keys[0]}' is not supported", fix, table.place_of(keys[0]))
    ansible.check_syntax(table[keys[0]])
    control = mapping(table.get("loop_control"), table.place_of("loop_control"))
    if not isinstance(control, Table):
        return Loop(table[keys[0]], lookup)
    only_keys(control, keywords.LOOP_CONTROL, "loop_control")
    keywords.check_values(control, is_loop_control=True)
    return Loop(table[keys[0]], lookup, control, keywords.conditions(control, "break_when"))
