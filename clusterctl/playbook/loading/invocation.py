"""Which module a task names, and with what arguments, in any of the ways to write that."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from clusterctl.documents.fields import located
from clusterctl.documents.values import Table, Text
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.playbook.catalogue import Module, find_module
from clusterctl.playbook.loading.key_value import split_arguments
from clusterctl.playbook.loading.value_checks import mapping
from clusterctl.playbook.module_table import HOMES, OTHER_NAMES
from clusterctl.templating import ansible

# In a command, any other word with = is part of the command.
_COMMAND_OPTIONS = (
    "chdir",
    "creates",
    "executable",
    "removes",
    "stdin",
    "stdin_add_newline",
    "strip_empty_ends",
    "warn",
)
_PACKAGE_MANAGER = re.compile(r"""^\{\{ *ansible_(pkg_mgr|facts\.pkg_mgr|facts\[.pkg_mgr.\]) *\}\}""")
_TASK_KEYWORDS = ("become", "ignore_errors", "loop", "notify", "register", "tags", "when", "with_items")
_ADVICE = {
    "include": "Ansible has removed it too. Use include_tasks, or import_tasks.",
    "sudo": "Ansible has removed it too. Use 'become'.",
    "sudo_user": "Ansible has removed it too. Use 'become_user'.",
    "hosts": "This looks like a play, in a place for tasks.",
}


@dataclass(frozen=True)
class Invocation:
    key: str  # The task's key that names the module.
    module: Module
    arguments: dict[str, Any]
    templates: tuple[Text, ...]
    places: dict[str, Place]

    def check(self, defaults: dict[str, Any], place: Place) -> None:
        for name in (name for name in self.arguments if name in _TASK_KEYWORDS and name not in self.module.parameters):
            if not self.module.takes_any_names:
                fix = f"Indent it level with '{self.key}'."
                raise BadInput(f"'{name}' is a keyword of the task, not a parameter", fix, self.places.get(name, place))
        self.module.check_names(self.arguments, lambda name: self.places.get(name, place))
        if not self.templates:
            with located(place):
                self.module.check_complete(defaults | self.arguments)
        for name, value in self.arguments.items():
            ansible.check_syntax(value)
            if isinstance(value, str | int | float) and not ansible.is_template(str(value)):
                with located(self.places.get(name, place)):
                    self.module.bind({name: value})


def read_invocation(table: Table, keywords: Collection[str]) -> Invocation:
    others = [key for key in table if key not in keywords and not str(key).startswith("with_")]
    for module in filter(None, map(find_module, others)):
        for key in (key for key in others if key in module.parameters and not find_module(key)):
            raise BadInput(f"'{key}' is a parameter of {module.name}", "Indent it under that.", table.place_of(key))
    for key in others:
        _require_module(key, table.place_of(key), keywords)
    named = others + [key for key in ("action", "local_action") if key in table]
    if len(named) != 1:
        fix = "Begin each task with '- '." if named else ""
        raise BadInput(f"a task names one module, and this one names {len(named)}", fix, table.place)
    key, place = named[0], table.place_of(named[0])
    name, forms = (key, [table[key]]) if others else _action(table[key], place)
    module = _require_module(name, place, ())
    arguments: dict[str, Any] = {}
    places: dict[str, Place] = {}
    templates = []
    for form in (table.get("args"), *forms):
        if isinstance(form, Text) and _is_lone_template(form) and (form is table.get("args") or not module.free_form):
            templates.append(form)
        else:
            arguments |= _as_mapping(module, form, place)
            places |= form.key_places if isinstance(form, Table) else {}
    return Invocation(key, module, arguments, tuple(templates), places)


def _is_lone_template(text: str) -> bool:
    return text.startswith("{{") and text.rstrip().endswith("}}") and not split_arguments(text)[0]


def _require_module(name: Any, place: Place, keywords: Collection[str]) -> Module:
    if module := find_module(name):
        return module
    short = str(name).rpartition(".")[2]
    fix = _ADVICE.get(short) or suggest(short, [*HOMES, *OTHER_NAMES, *keywords])
    if fix.startswith("Choose from"):
        fix = "docs/reference.md lists those that are. 'command' can do the work of any other."
    raise BadInput(f"'{name}' is not a supported module or keyword", fix, place)


def _action(written: Any, place: Place) -> tuple[str, list[Any]]:
    """`action: copy src=a dest=b`, or a mapping with `module`."""
    rest = {} if isinstance(written, str) else dict(mapping(written, place))
    line = written if isinstance(written, str) else str(rest.pop("module", ""))
    line = _PACKAGE_MANAGER.sub("package", line)
    name, *words = line.split(None, 1) or [""]
    return name, [*(Text(each, place) for each in words), rest.pop("args", None), rest]


def _as_mapping(module: Module, form: Any, place: Place) -> dict[str, Any]:
    if module.free_form and isinstance(form, int | float):
        raise BadInput(f"{module.name} takes text, but YAML reads this as {form}", "Put quotes around it.", place)
    if not isinstance(form, str):
        return mapping(form, place)
    with located(place):
        pairs, rest = split_arguments(form, _COMMAND_OPTIONS if module.free_form in ("cmd", "line") else None)
    if rest.strip():
        if not module.free_form:
            fix = 'Write each as key=value, with quotes around a value that has spaces: key="a b".'
            raise BadInput(f"{module.name} cannot tell which parameter '{rest.strip()}' is for", fix, place)
        pairs[module.free_form] = rest if module.free_form in ("cmd", "line") else rest.strip()
    if not isinstance(form, Text):
        return pairs  # It was marked !unsafe.
    return {Text(key, place): Text(value, place) for key, value in pairs.items()}
