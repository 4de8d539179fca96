"""Reading a playbook into plays."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterctl.documents.values import Table, Text, describe
from clusterctl.errors import BadInput, Place
from clusterctl.playbook.catalogue import module_named
from clusterctl.playbook.loading import keywords
from clusterctl.playbook.loading.plugins import refuse_overrides_in
from clusterctl.playbook.loading.sources import MissingFile, Sources, circle
from clusterctl.playbook.loading.step_reader import StepReader
from clusterctl.playbook.loading.value_checks import listed, only_keys, tables
from clusterctl.playbook.model import GATHERING_TASK, Block, Inherited, Play, Step, Task, merged, tasks_in
from clusterctl.templating.ansible import is_template

MAX_PLAYS = 2_000

_IMPORT_KEYS = ("import_playbook", "ansible.builtin.import_playbook")


def load_playbook(path: Path, sources: Sources, tags: frozenset[str] = frozenset()) -> list[Play]:
    """All of its tasks get `tags`, as from an import."""
    plays: list[Play] = []
    _read_into(plays, (path,), Inherited(path, tags=tags, settings=sources.options.settings), sources)
    return plays


def _read_into(plays: list[Play], chain: tuple[Path, ...], outer: Inherited, sources: Sources) -> None:
    path = chain[-1]
    outer = replace(outer, playbook_folder=Path(os.path.abspath(path)).parent)
    refuse_overrides_in(outer.playbook_folder)
    entries = tables(sources.read(path), "a play", Place(str(path), 1))
    if not entries:
        raise BadInput("has no plays", place=Place(str(path)))
    for table in entries:
        if len(plays) >= MAX_PLAYS:
            raise BadInput(f"unfolds to more than {MAX_PLAYS:,} plays", "Check its imports.", table.place)
        key = next((key for key in _IMPORT_KEYS if key in table), None)
        if key is None:
            plays.append(_play(table, outer, sources))
            continue
        only_keys(table, keywords.PLAYBOOK_IMPORT | {key}, "import_playbook")
        inner = keywords.inherit(outer, table)
        name = str(StepReader(sources, {}).resolve_early(table[key], inner))
        imported = Path(os.path.normpath(path.parent / os.path.expanduser(name)))
        if not os.path.isfile(imported):
            raise MissingFile(f"there is no playbook {imported}", "Check the path.", table.place_of(key))
        if imported.resolve() in map(Path.resolve, chain):
            raise circle("the imports", map(Path.resolve, (*chain, imported)), table.place)
        _read_into(plays, (*chain, imported), inner, sources)


def _play(table: Table, outer: Inherited, sources: Sources) -> Play:
    if not table.get("hosts") and "include" not in table:
        fix = "Add 'hosts: all'. If this is a list of tasks, put it under a play's 'tasks'."
        raise BadInput("the play has no 'hosts'", fix, table.place)
    only_keys(table, keywords.PLAY, "a play")
    if "user" in table:  # The older name.
        outer = replace(outer, settings=outer.settings | {"remote_user": table["user"]})
    # A play's variables rank below its roles', so they do not travel with the other keywords.
    inherited = replace(keywords.inherit(outer, table), vars={})
    variables = keywords.variables_of(table) | outer.vars
    vars_files = _vars_files(table)
    literal = (names for names in vars_files if not any(map(is_template, names)))
    from_files = [sources.variables(find_vars_file(list(names), inherited, names[0].place)) for names in literal]
    reader = StepReader(sources, merged(variables, *from_files))

    def early(key: str, default: bool) -> bool:
        return bool(keywords.value_of(key, reader.resolve_early(table.get(key), inherited), None, default))

    def section(key: str, kind: str = "tasks") -> tuple[Step, ...]:
        return reader.steps(table.get(key), table.place_of(key), inherited, kind)

    roles = tuple(reader.listed_role(entry, table.place_of("roles"), inherited) for entry in listed(table.get("roles")))
    role_handlers = list(reader.handlers)
    sections = (section("pre_tasks"), roles + section("tasks"), section("post_tasks"))
    own_handlers = tasks_in(section("handlers", "handlers"))
    flush = _flush(table.place, inherited)
    forced = early("force_handlers", sources.options.force_handlers)
    return Play(
        name=table.get("name") or "",
        hosts=table["hosts"],
        place=table.place_of("hosts"),
        keywords=inherited,
        vars=variables,
        vars_files=vars_files,
        configured_variables=sources.options.configured_variables,
        roles=tuple(reader.public_roles),
        steps=(
            *([_gathering(table, inherited)] if early("gather_facts", sources.options.gather_facts) else []),
            *(Block(steps, always=(flush,)) if forced else Block((*steps, flush)) for steps in sections),
        ),
        handlers=(*role_handlers, *reader.handlers[len(role_handlers) :], *own_handlers),
        schedule={key: table.get(key, sources.options.settings.get(key)) for key in keywords.SCHEDULE},
    )


def _gathering(table: Table, inherited: Inherited) -> Task:
    arguments = {key: table[key] for key in keywords.GATHERING if key in table}
    settings = inherited.settings | {"run_once": False}
    tagged = replace(inherited, tags=inherited.tags or frozenset({"always"}), settings=settings)
    return Task(GATHERING_TASK, table.place, module_named("setup"), tagged, arguments)


def _flush(place: Place, inherited: Inherited) -> Task:
    unconditional = Inherited(inherited.playbook_folder, tags=frozenset({"always"}))
    return Task("", place, module_named("meta"), unconditional, {"action": "flush_handlers"})


def _vars_files(table: Table) -> tuple[tuple[Text, ...], ...]:
    entries: list[list[Any]] = [listed(entry) for entry in listed(table.get("vars_files"))]
    for name in (name for entry in entries for name in entry or [None]):
        if not isinstance(name, Text):
            problem = f"'vars_files' takes names of files, but has {describe(name)}"
            raise BadInput(problem, place=table.place_of("vars_files"))
    return tuple(map(tuple, entries))


def find_vars_file(names: list[str], inherited: Inherited, place: Place) -> Path:
    folder = inherited.playbook_folder
    for name in map(os.path.expanduser, names):
        for path in (folder / "vars" / name, folder / name):
            if os.path.isfile(path):
                return path
    raise MissingFile(f"there is no file of variables '{names[0]}' in {folder}", "Check the path.", place)
