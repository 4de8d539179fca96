"""Writes docs/reference.md from the code: `python -m clusterctl.playbook.reference > docs/reference.md`."""

import inspect
import json
import textwrap
import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from clusterctl.playbook.catalogue import Module, module_named
from clusterctl.playbook.loading import keywords
from clusterctl.playbook.module_table import COLLECTIONS, FAMILIES, OTHER_NAMES
from clusterctl.templating.environment import FUNCTIONS
from clusterctl.templating.filters import FILTERS
from clusterctl.templating.lookups import LOOKUP_NAMES
from clusterctl.templating.predicates import TESTS

_TYPE_NAMES = {bool: "truth value", int: "whole number", float: "number", str: "text", list: "list", dict: "mapping"}
_INTRODUCTION = """\
# Reference of modules and keywords

Generated from the code by `python -m clusterctl.playbook.reference > docs/reference.md`. Whatever is listed here means
what it means in ansible-core 2.19, except as noted. Whatever is not listed is refused.
[Playbooks](playbooks.md#differences-from-ansible) has the differences in the language.
"""


def reference() -> str:
    parts = [_INTRODUCTION, *_keywords(), *_templates(), "## Modules\n", _index()]
    parts += [_module(module_named(name)) for name in sorted(" ".join(FAMILIES.values()).split())]
    return "\n".join(parts)


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ("---",) * len(headings), *rows))


def _keywords() -> Iterator[str]:
    shared = keywords.PLAY & keywords.INHERITED
    yield "## Keywords\n"
    yield _table(
        ("Where", "Keywords"),
        [
            ("A play, role entry, block, import or task", _names(shared)),
            ("Those, except a play", _names(keywords.INHERITED - shared)),
            ("A play", _names(keywords.PLAY - shared)),
            ("A block", _names(keywords.BLOCK - keywords.INHERITED)),
            ("A task", _names(keywords.TASK - keywords.INHERITED) + ", and `with_` before any lookup"),
            ("A handler", f"those of a task, and {_names(keywords.HANDLER_ONLY)}"),
            ("`loop_control`", _names(keywords.LOOP_CONTROL)),
            ("`include_tasks`, `include_role`", f"only {_names(keywords.INCLUDE)}, and `with_`"),
            ("`import_playbook`", f"only {_names(keywords.PLAYBOOK_IMPORT)}"),
        ],
    )
    choices = {name: kind for name, kind in keywords.KINDS.items() if typing.get_origin(kind) is Literal}
    yield _table(("Keyword", "Values"), [(f"`{name}`", _type(kind)) for name, kind in sorted(choices.items())])


def _templates() -> Iterator[str]:
    yield "## Templates\n\nBesides Jinja's own:\n"
    kinds = {"Filters": FILTERS, "Tests": TESTS, "Lookups": LOOKUP_NAMES, "Functions": FUNCTIONS}
    yield _table(("Kind", "Names"), [(kind, _names(typing.cast(Iterable[str], each))) for kind, each in kinds.items()])


def _index() -> str:
    links = {family: (f"[{name}](#{name})" for name in names.split()) for family, names in FAMILIES.items()}
    return _table(("Family", "Modules"), [(family.capitalize(), ", ".join(each)) for family, each in links.items()])


def _module(module: Module) -> str:
    summary, *notes = (" ".join(each.split()) for each in (inspect.getdoc(module.function) or "").split("\n\n"))
    also = [name for name, proper in OTHER_NAMES.items() if proper == module.name]
    also += [f"{COLLECTIONS[module.name]}.{module.name}"] if module.name in COLLECTIONS else []
    facts = [
        summary,
        f"Also called {_names(also)}." if also else "",
        "" if module.traits.check else "Check mode skips it.",
        "It has a diff." if module.traits.diff else "",
        f"`{module.free_form}` can follow the module's name by itself." if module.free_form else "",
    ]
    paragraphs = [textwrap.fill(text, 120, break_on_hyphens=False) for text in (" ".join(filter(None, facts)), *notes)]
    rows = [_parameter(module, each) for each in module.parameters.values()]
    table = [_table(("Parameter", "Takes", "Default"), rows).rstrip()] if rows else []
    return "\n\n".join([f"### {module.name}", *paragraphs, *table]) + "\n"


def _parameter(module: Module, parameter: inspect.Parameter) -> tuple[str, str, str]:
    aliases = [alias for alias, name in module.aliases.items() if name == parameter.name]
    name = f"`{parameter.name}`" + (f" ({_names(aliases)})" if aliases else "")
    default = parameter.default
    if default is parameter.empty:
        return name, _type(parameter.annotation), "required"
    spelled = default if isinstance(default, str) and default.isprintable() else json.dumps(default)
    return name, _type(parameter.annotation), "" if default in (None, "") else f"`{spelled}`"


def _type(kind: Any) -> str:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(_type(member) for member in members if member is not types.NoneType)
    if origin is Literal:
        return _names(member for member in members if "." not in member)
    return _TYPE_NAMES.get(origin or kind, "anything")


if __name__ == "__main__":
    print(reference(), end="")
