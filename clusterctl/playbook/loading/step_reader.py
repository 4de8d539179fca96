"""Reading lists of tasks, with the blocks, imports and roles among them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import located
from clusterctl.documents.values import Table
from clusterctl.errors import BadInput, Place
from clusterctl.playbook.catalogue import Module, module_named
from clusterctl.playbook.loading import keywords
from clusterctl.playbook.loading.invocation import Invocation, read_invocation
from clusterctl.playbook.loading.sources import MAX_DEPTH, Sources, circle, role_entry, role_file, task_file
from clusterctl.playbook.loading.task_reader import read_task, refused_task
from clusterctl.playbook.loading.value_checks import mapping, only_keys, tables
from clusterctl.playbook.model import Block, Inherited, Role, RoleRun, Step, Task, merged, tasks_in
from clusterctl.templating.ansible import playbook_scope
from clusterctl.templating.scope import UndefinedVariable

# Counted with imports expanded, so that a few small files cannot unfold into millions of tasks.
MAX_STEPS = 20_000

_IMPORTS = ("import_role", "import_tasks")


class StepReader:
    """It collects what the roles that it meets add to the play: their handlers and their variables."""

    def __init__(self, sources: Sources, play_variables: dict[str, Any]) -> None:
        self.handlers: list[Task] = []
        self.public_roles: list[Role] = []
        self._sources = sources
        self._play_variables = play_variables
        self._read = 0

    def steps(self, value: Any, place: Place, outer: Inherited, kind: str = "tasks") -> tuple[Step, ...]:
        """`kind` is tasks or handlers."""
        return tuple(self._step(table, outer, kind) for table in tables(value, "a task", place))

    def _count(self, place: Place) -> None:
        self._read += 1
        if self._read > MAX_STEPS:
            raise BadInput(f"the play unfolds to more than {MAX_STEPS:,} tasks", "Check its imports.", place)

    def _step(self, table: Table, outer: Inherited, kind: str) -> Step:
        self._count(table.place)
        try:
            if "block" in table:
                only_keys(table, keywords.BLOCK, "a block")
                invocation = None
            else:
                invocation = read_invocation(table, keywords.TASK | keywords.HANDLER_ONLY)
                if invocation.module.name not in _IMPORTS:
                    return read_task(table, invocation, outer, kind == "handlers")
                only_keys(table, keywords.IMPORT | {invocation.key}, invocation.module.name)
                invocation.check({}, table.place)
            inner = keywords.inherit(outer, table)
        except BadInput as refusal:
            return refused_task(table, outer, refusal)
        if invocation:
            return self._import(invocation, inner, kind, table.place)
        parts = ("block", "rescue", "always")
        return Block(*(self.steps(table.get(part), table.place_of(part), inner, kind) for part in parts))

    def _import(self, invocation: Invocation, inner: Inherited, kind: str, place: Place) -> Step:
        module = invocation.module
        arguments: dict[str, Any] = {}
        with located(place):
            for written in (*invocation.templates, invocation.arguments):
                layer = mapping(self.resolve_early(written, inner), place)
                module.check_names(layer, lambda name: place)
                arguments |= module.bind(layer)
            module.check_complete(arguments)
            if module.name == "import_role":
                return self._named_role(module, arguments, inner, place)
            file = task_file(arguments["file"], inner, kind, place)
        if file in inner.files:
            raise circle("the imports", (*inner.files, file), place)
        return self._file(file, inner, kind, place)

    def resolve_early(self, value: Any, inner: Inherited) -> Any:
        """With the variables that are known before any node is."""
        options = self._sources.options
        known = merged(inner.role_defaults, self._play_variables, inner.role_vars, inner.vars, inner.parameters)
        known |= options.variables | {"playbook_dir": str(inner.playbook_folder)}
        if inner.roles:
            known["role_path"] = str(inner.roles[-1].folder)
        try:
            return playbook_scope(known, options.vault).resolve(value)
        except UndefinedVariable as error:
            error.fix = "An import is read before any node's variables are known. Use an include, or set it with -e."
            raise

    def included(self, task: Task, arguments: dict[str, Any], loop_variables: dict[str, Any], kind: str) -> Step:
        """The steps that an include_tasks or include_role brings in."""
        assert task.outer
        own = {name: value for name, value in task.keywords.vars.items() if task.outer.vars.get(name, ...) is not value}
        inner = replace(task.outer, parameters=task.outer.parameters | own | loop_variables)
        if isinstance(applied := task.arguments.get("apply"), Table):
            only_keys(applied, keywords.INHERITED, "apply")
            inner = keywords.inherit(inner, applied)
        with located(task.place):
            if task.module.name == "include_role":
                return self._named_role(task.module, arguments, inner, task.place)
            return self._file(task_file(arguments["file"], inner, kind, task.place), inner, kind, task.place)

    def _file(self, file: Path, outer: Inherited, kind: str, place: Place) -> Block:
        if len(outer.files) >= MAX_DEPTH:
            raise circle("the includes", (*outer.files, file), place)
        inner = replace(outer, files=(*outer.files, file))
        return Block(self.steps(self._sources.read(file), Place(str(file), 1), inner, kind))

    def listed_role(self, written: Any, place: Place, outer: Inherited) -> Step:
        """An entry of a play's `roles`."""
        name, entry = role_entry(written, place)
        role = self._sources.role(str(self.resolve_early(name, outer)), outer, entry.place)
        self.public_roles.append(role)
        return self._role(role, entry, outer, role.allows_duplicates)

    def _named_role(self, module: Module, given: dict[str, Any], outer: Inherited, place: Place) -> Step:
        """Of an import_role or include_role."""
        chosen = {name: parameter.default for name, parameter in module.parameters.items()} | given
        role = self._sources.role(chosen["name"], outer, place, chosen["defaults_from"], chosen["vars_from"])
        outer = replace(outer, including_roles=(*outer.including_roles, *outer.roles[-1:]))
        if chosen["public"]:
            self.public_roles.append(role)
        repeats, validate = chosen["allow_duplicates"], chosen["rolespec_validate"]
        return self._role(role, Table(place), outer, repeats, chosen["tasks_from"], chosen["handlers_from"], validate)

    def _role(
        self,
        role: Role,
        entry: Table,
        outer: Inherited,
        repeats: bool,
        tasks_from: str = "main",
        handlers_from: str = "main",
        validate: bool = True,
    ) -> Step:
        self._count(entry.place)
        own_keywords = Table(entry.place)
        own_keywords.key_places = entry.key_places
        own_keywords.update((key, value) for key, value in entry.items() if key in keywords.INHERITED)
        inner = replace(
            keywords.inherit(outer, own_keywords),
            roles=(*outer.roles, role),
            role_defaults=role.all_defaults | outer.role_defaults | role.defaults,
            role_vars=outer.role_vars | role.all_vars | keywords.variables_of(entry),
            vars=outer.vars,
            parameters=outer.parameters | {key: value for key, value in entry.items() if key not in own_keywords},
        )
        # A role's own defaults outrank those of the roles that need it, and theirs those of its siblings.
        for_needed = replace(inner, role_defaults=outer.role_defaults | role.defaults)
        needed = [self._role(each, its, for_needed, each.allows_duplicates) for each, its in role.dependencies]
        if file := role_file(role.folder / "handlers", handlers_from):
            self.handlers += tasks_in((self._file(file, inner, "handlers", entry.place),))
        steps = self._argument_check(role, tasks_from, inner) if validate else []
        if file := role_file(role.folder / "tasks", tasks_from):
            steps.append(self._file(file, inner, "tasks", entry.place))
        own = [item for item in entry.items() if item[0] not in own_keywords or item[0] in ("tags", "vars", "when")]
        identity = repr((role.folder, tasks_from, sorted(own, key=str)))
        return Block((*needed, RoleRun(tuple(steps), identity, repeats)))

    def _argument_check(self, role: Role, entry_point: str, inner: Inherited) -> list[Step]:
        file = next(role.folder.glob("meta/argument_specs.y*ml"), None) or role_file(role.folder / "meta", "main")
        place = Place(str(file), 1)
        specifications = mapping(self._sources.variables(file).get("argument_specs"), place) if file else {}
        if entry_point not in specifications:
            return []
        arguments = {"argument_spec": mapping(specifications[entry_point], place).get("options") or {}}
        always = replace(inner, tags=inner.tags | {"always"})
        return [
            Task(
                f"Check the variables of {role.name}", place, module_named("validate_argument_spec"), always, arguments
            )
        ]
