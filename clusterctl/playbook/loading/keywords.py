"""The keywords of plays, blocks and tasks: where each may stand, what it takes, and how it is inherited."""

from dataclasses import replace
from typing import Any, Literal

from clusterctl.documents.values import Table, Text, describe
from clusterctl.errors import BadInput, Place
from clusterctl.playbook.catalogue import find_module
from clusterctl.playbook.conversion import convert
from clusterctl.playbook.loading.value_checks import listed, mapping, variable_name
from clusterctl.playbook.model import Condition, Inherited
from clusterctl.templating import ansible
from clusterctl.templating.scope import OMIT, Scope

# Of these, the one nearest to the task decides.
_SETTINGS: dict[str, Any] = {
    "any_errors_fatal": bool,
    "become": bool,
    "become_method": Literal["sudo", "ansible.builtin.sudo"],
    "become_user": str,
    "check_mode": bool,
    "connection": Literal["ssh", "smart", "local", "ansible.builtin.ssh", "ansible.builtin.local"],
    "delegate_facts": bool,
    "delegate_to": str,
    "diff": bool,
    "ignore_errors": bool,
    "ignore_unreachable": bool,
    "no_log": bool,
    "notify": Any,
    "port": int,
    "remote_user": str,
    "run_once": bool,
    "throttle": int,
    "timeout": int,
}
SCHEDULE: dict[str, Any] = {
    "max_fail_percentage": str,
    "order": Literal["inventory", "reverse_inventory", "sorted", "reverse_sorted", "shuffle"],
    "serial": list[str],
    "strategy": Literal["linear", "free", "ansible.builtin.linear", "ansible.builtin.free"],
}
LOOP_CONTROL: dict[str, Any] = {
    "break_when": Any,
    "extended": bool,
    "extended_allitems": bool,
    "index_var": str,
    "label": Any,
    "loop_var": str,
    "pause": float,
}
KINDS = _SETTINGS | SCHEDULE | LOOP_CONTROL
KINDS |= {"async": int, "poll": int, "retries": int, "delay": float, "gather_facts": bool, "force_handlers": bool}

# `collections` has no effect because it needs none: every module is found by its short name.
INHERITED = frozenset({*_SETTINGS, "collections", "environment", "module_defaults", "name", "tags", "vars", "when"})
GATHERING = ("fact_path", "gather_subset", "gather_timeout")
PLAY = INHERITED - {"delegate_facts", "delegate_to", "notify", "when"} | {*SCHEDULE, *GATHERING}
PLAY |= {
    "force_handlers",
    "gather_facts",
    "handlers",
    "hosts",
    "post_tasks",
    "pre_tasks",
    "roles",
    "tasks",
    "user",
    "vars_files",
}
PLAYBOOK_IMPORT = frozenset({"name", "tags", "vars", "when"})
BLOCK = INHERITED | {"block", "rescue", "always"}
IMPORT = INHERITED | {"action", "args"}
TASK = IMPORT | {"async", "changed_when", "delay", "failed_when", "local_action", "loop", "loop_control", "poll"}
TASK |= {"register", "retries", "until"}
INCLUDE = frozenset({"action", "args", "collections", "ignore_errors", "loop", "loop_control", "name", "no_log"})
INCLUDE |= {"register", "run_once", "tags", "timeout", "vars", "when"}
HANDLER_ONLY = frozenset({"listen"})


def value_of(keyword: str, written: Any, scope: Scope | None, default: Any = None) -> Any:
    """Without a scope it must be no template."""
    value = written if scope is None or written is None else scope.resolve(written)
    if value is None or value is OMIT:
        return default
    try:
        return convert(value, KINDS[keyword])
    except ValueError as expected:
        problem = f"'{keyword}' must be {expected}, but is {describe(value)}"
        raise BadInput(problem, place=getattr(written, "place", None)) from None


def setting(keywords: Inherited, name: str, scope: Scope, default: Any = None) -> Any:
    return value_of(name, keywords.settings.get(name), scope, default)


def check_values(table: Table, is_loop_control: bool = False) -> None:
    """Those that are no templates can be judged now."""
    for key in table.keys() & (LOOP_CONTROL.keys() if is_loop_control else KINDS.keys() - LOOP_CONTROL.keys()):
        ansible.check_syntax(table[key])
        if not ansible.is_template(str(table[key])):
            try:
                value_of(key, table[key], None)
            except BadInput as error:
                error.place = table.place_of(key)
                raise


def inherit(outer: Inherited, table: Table) -> Inherited:
    check_values(table)
    if ansible.is_template(" ".join(tags_of(table))):
        raise BadInput("a tag cannot be a template", "Write it out.", table.place_of("tags"))
    ansible.check_syntax(table.get("environment"))
    return replace(
        outer,
        when=outer.when + conditions(table, "when"),
        tags=outer.tags | tags_of(table),
        vars=outer.vars | variables_of(table),
        environment=(*outer.environment, *listed(table.get("environment"))),
        module_defaults=outer.module_defaults | _module_defaults(table),
        settings=outer.settings | {key: table[key] for key in table if key in _SETTINGS and table[key] is not None},
    )


def guard(outer: Inherited, table: Table) -> Inherited:
    """As much as can be understood of when a faulty step would be reached."""
    understood = []
    for condition in listed(table.get("when")):
        try:
            understood.append(_condition(condition, "when", table.place))
        except BadInput:
            break
    return replace(
        outer,
        when=(*outer.when, *understood),
        tags=outer.tags | tags_of(table),
        vars=outer.vars | (table["vars"] if isinstance(table.get("vars"), dict) else {}),
    )


def variables_of(table: Table) -> dict[str, Any]:
    place = table.place_of("vars")
    return {variable_name(name, place): value for name, value in mapping(table.get("vars"), place).items()}


def tags_of(table: Table) -> frozenset[str]:
    return frozenset(tag.strip() for each in listed(table.get("tags")) for tag in str(each).split(","))


def conditions(table: Table, key: str) -> tuple[Condition, ...]:
    return tuple(_condition(each, key, table.place_of(key)) for each in listed(table.get(key)))


def _condition(condition: Any, key: str, place: Place) -> Condition:
    if not isinstance(condition, Text | bool):
        fix = "If it has a colon, put quotes around it."
        raise BadInput(f"'{key}' takes conditions, but has {describe(condition)}", fix, place)
    ansible.check_condition(condition)
    return condition


def _module_defaults(table: Table) -> dict[str, Any]:
    place = table.place_of("module_defaults")
    defaults = {}
    for layer in listed(table.get("module_defaults")):
        for name, arguments in mapping(layer, place).items():
            # Defaults for a module that is not supported can have no effect: its tasks are refused.
            if module := find_module(name):
                defaults[module.name] = mapping(arguments, place)
    return defaults
