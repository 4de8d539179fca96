"""Reading a playbook with its roles and imports. Whatever is not supported is refused here, with its line."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import located
from clusterctl.documents.values import Table, Text, describe
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.playbook.catalogue import Module, find_module, module_named
from clusterctl.playbook.model import Condition, Inherited, Play, Role, Task
from clusterctl.playbook.module_table import HOMES
from clusterctl.templating import ansible

MAX_IMPORT_DEPTH = 20

_OVERRIDING = ("become", "become_user", "check_mode", "delegate_to", "ignore_errors", "no_log", "run_once")
_INHERITED = ("when", "tags", "vars", "environment", *_OVERRIDING)
_SECTIONS = ("pre_tasks", "roles", "tasks", "post_tasks", "handlers")
_PLAY_KEYS = {"name", "hosts", "gather_facts", *_SECTIONS, *_INHERITED} - {"when", "delegate_to"}
_TASK_KEYS = ("name", "args", "loop", "register", "notify", "changed_when", "failed_when", *_INHERITED)
_IMPORT_KEYS = ("import_tasks", "ansible.builtin.import_tasks")
_INLINE_OPTION = re.compile(r"(^|\s)(chdir|creates|removes|executable|stdin|stdin_add_newline|strip_empty_ends)=")


def load_playbook(path: Path) -> list[Play]:
    plays = _tables(read_yaml(path), "a play", Place(str(path), 1))
    if not plays:
        raise BadInput("has no plays", place=Place(str(path)))
    return [_play(table, path.resolve().parent) for table in plays]


def _tables(value: Any, what: str, place: Place) -> list[Table]:
    if value is not None and not isinstance(value, list):
        raise BadInput(f"expected a list, but found {describe(value)}", f"Begin {what} with '- '.", place)
    for item in value or []:
        if not isinstance(item, Table):
            raise BadInput(f"{what} must be a mapping, but is {describe(item)}", place=getattr(item, "place", place))
    return value or []


def _mapping(value: Any, place: Place) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise BadInput(f"expected a mapping, but found {describe(value)}", place=place)
    return value or {}


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _only_keys(table: Table, known: Any, what: str) -> None:
    for key in table:
        if key not in known:
            raise BadInput(f"'{key}' is not supported in {what}", suggest(str(key), known), table.place_of(key))


def _play(table: Table, folder: Path) -> Play:
    _only_keys(table, _PLAY_KEYS, "a play")
    if not table.get("hosts"):
        raise BadInput("the play has no 'hosts'", "Add 'hosts: all'.", table.place)
    # A play's variables rank below its roles', so they do not travel with the other keywords.
    keywords = replace(_inherit(Inherited((folder,)), table), vars={})

    def section(key: str) -> list[Task]:
        return _tasks(table.get(key), table.place_of(key), keywords, depth=0)

    roles, role_tasks, handlers = [], [], []
    for entry in _listed(table.get("roles")):
        role_keywords = _enter_role(entry, table.place_of("roles"), keywords)
        assert role_keywords.role
        roles.append(role_keywords.role)
        role_tasks += _role_tasks("tasks", role_keywords)
        handlers += _role_tasks("handlers", replace(role_keywords, when=()))
    gather = Task(
        "Gather facts", table.place, module_named("setup"), {}, replace(keywords, tags=keywords.tags | {"always"})
    )
    first = [gather] if table.get("gather_facts", True) else []
    sections = (first + section("pre_tasks"), role_tasks + section("tasks"), section("post_tasks"))
    handlers += section("handlers")
    _check_notifications([task for each in (*sections, handlers) for task in each], handlers)
    return Play(
        hosts=",".join(map(str, _listed(table["hosts"]))),
        place=table.place_of("hosts"),
        folder=folder,
        vars=_mapping(table.get("vars"), table.place_of("vars")),
        roles=tuple(roles),
        sections=tuple(map(tuple, sections)),
        handlers=tuple(handlers),
    )


def _check_notifications(tasks: list[Task], handlers: list[Task]) -> None:
    names = {handler.name for handler in handlers}
    for task in tasks:
        for name in set(task.notify) - names:
            raise BadInput(f"there is no handler called '{name}'", suggest(name, names), task.place)


def _enter_role(entry: Any, place: Place, keywords: Inherited) -> Inherited:
    name = entry
    if isinstance(entry, Table):
        _only_keys(entry, ("role", *_INHERITED), "a role's entry")
        name, keywords = entry.get("role"), _inherit(keywords, entry)
    roles_folder = keywords.folders[-1] / "roles"
    folder = roles_folder / str(name)
    if not folder.is_dir():
        fix = suggest(str(name), (each.name for each in roles_folder.glob("*")))
        raise BadInput(f"there is no role '{name}' in {roles_folder}", fix, getattr(name, "place", place))

    def variables(kind: str) -> dict[str, Any]:
        file = _main_file(folder / kind)
        return _mapping(read_yaml(file), Place(str(file), 1)) if file else {}

    if variables("meta").get("dependencies"):
        fix = "List the roles in the play, in order."
        raise BadInput("a role's dependencies are not supported", fix, Place(str(_main_file(folder / "meta"))))
    role = Role(folder.name, folder, variables("defaults"), variables("vars"))
    return replace(keywords, role=role, folders=(folder, *keywords.folders))


def _main_file(folder: Path) -> Path | None:
    return next((file for file in (folder / "main.yml", folder / "main.yaml") if file.is_file()), None)


def _role_tasks(kind: str, keywords: Inherited) -> list[Task]:
    file = _main_file(keywords.folders[0] / kind)
    return _tasks(read_yaml(file), Place(str(file), 1), keywords, depth=0) if file else []


def _inherit(outer: Inherited, table: Table) -> Inherited:
    ansible.check_syntax([table.get(key) for key in ("vars", "environment", *_OVERRIDING)])
    return replace(
        outer,
        when=outer.when + _conditions(table, "when"),
        tags=outer.tags | {tag.strip() for each in _listed(table.get("tags")) for tag in str(each).split(",")},
        vars=outer.vars | _mapping(table.get("vars"), table.place_of("vars")),
        environment=(*outer.environment, *_listed(table.get("environment"))),
        **{key: table[key] for key in _OVERRIDING if table.get(key) is not None},
    )


def _conditions(table: Table, key: str) -> tuple[Condition, ...]:
    conditions = _listed(table.get(key))
    for condition in conditions:
        if not isinstance(condition, Text | bool):
            fix = "If it has a colon, put quotes around it."
            raise BadInput(f"'{key}' takes conditions, but has {describe(condition)}", fix, table.place_of(key))
        ansible.check_condition(condition)
    return tuple(conditions)


def _tasks(value: Any, place: Place, keywords: Inherited, depth: int) -> list[Task]:
    tasks = []
    for table in _tables(value, "a task", place):
        if "block" in table:
            _only_keys(table, ("name", "block", *_INHERITED), "a block")
            tasks += _tasks(table["block"], table.place_of("block"), _inherit(keywords, table), depth)
        elif key := next((key for key in _IMPORT_KEYS if key in table), None):
            _only_keys(table, ("name", key, *_INHERITED), "an import")
            if depth >= MAX_IMPORT_DEPTH:
                raise BadInput("imports go round in a circle", place=table.place)
            file = Path(table.place.file).parent / str(table[key])
            tasks += _tasks(read_yaml(file), Place(str(file), 1), _inherit(keywords, table), depth + 1)
        else:
            tasks.append(_task(table, keywords))
    return tasks


def _task(table: Table, keywords: Inherited) -> Task:
    others = [key for key in table if key not in _TASK_KEYS]
    for key in others:
        if not find_module(key):
            fix = suggest(str(key).rpartition(".")[2], [*HOMES, *_TASK_KEYS])
            raise BadInput(f"'{key}' is not a supported module or keyword", fix, table.place_of(key))
    module = find_module(others[0]) if len(others) == 1 else None
    if module is None:
        raise BadInput(f"a task names one module, and this one names {len(others)}", place=table.place)
    arguments = _arguments(table, others[0], module)
    ansible.check_syntax([arguments, table.get("loop"), table.get("name")])
    return Task(
        name=table.get("name") or module.name,
        place=table.place,
        module=module,
        arguments=arguments,
        keywords=_inherit(keywords, table),
        loop=table.get("loop"),
        register=str(table["register"]) if table.get("register") else None,
        notify=tuple(map(str, _listed(table.get("notify")))),
        changed_when=_conditions(table, "changed_when"),
        failed_when=_conditions(table, "failed_when"),
    )


def _arguments(table: Table, key: str, module: Module) -> dict[str, Any]:
    given, place = table[key], table.place_of(key)
    if isinstance(given, str):
        if module.name not in ("command", "shell") or _INLINE_OPTION.search(given):
            fix = "Write them as a mapping, one 'key: value' a line (for a command, under 'args')."
            raise BadInput("key=value arguments are not supported", fix, place)
        given = {"cmd": given}
    arguments = _mapping(table.get("args"), table.place_of("args")) | _mapping(given, place)
    places = given.key_places if isinstance(given, Table) else {}
    module.check_names(arguments, lambda name: places.get(name, place))
    for name, value in arguments.items():
        if not isinstance(value, list | dict) and not ansible.is_template(str(value)):
            with located(places.get(name, place)):
                module.bind({name: value})
    return arguments
