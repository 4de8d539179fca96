"""A loop's items, and the variables that each is given."""

from collections.abc import Iterator
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.playbook.loading.keywords import value_of
from clusterctl.playbook.loading.value_checks import variable_name
from clusterctl.playbook.model import Loop
from clusterctl.templating.lookups import run_lookup
from clusterctl.templating.scope import Scope


def items_of(loop: Loop, module: str, scope: Scope) -> list[Any]:
    if loop.lookup:
        folder = "templates" if "template" in module else "vars" if "var" in module else "files"
        terms = loop.items if loop.lookup.endswith("first_found") else scope.resolve(loop.items)
        return run_lookup(loop.lookup, terms, scope.with_variables({"clusterctl_lookup_folder": folder}))
    items = scope.resolve(loop.items)
    if not isinstance(items, list):
        fix = "Add '| dict2items'." if isinstance(items, dict) else 'Write a variable as "{{ name }}".'
        raise BadInput(f"'loop' needs a list, and got a {type(items).__name__}", fix)
    return items


def loop_variables(loop: Loop, items: list[Any], scope: Scope) -> Iterator[dict[str, Any]]:
    def control(key: str, default: Any = None) -> Any:
        return value_of(key, loop.control.get(key), scope, default)

    name, index_name, is_extended = (
        variable_name(control("loop_var", "item")),
        control("index_var"),
        control("extended"),
    )
    for index, item in enumerate(items):
        variables = {name: item, "ansible_loop_var": name}
        if index_name:
            variables |= {variable_name(index_name): index, "ansible_index_var": index_name}
        if is_extended:
            variables["ansible_loop"] = _position(items, index, control("extended_allitems", True))
        yield variables


def _position(items: list[Any], index: int, with_all_items: bool) -> dict[str, Any]:
    left = len(items) - index
    position: dict[str, Any] = {"index": index + 1, "index0": index, "revindex": left, "revindex0": left - 1}
    position |= {"first": index == 0, "last": left == 1, "length": len(items)}
    if with_all_items:
        position["allitems"] = items
    if index > 0:
        position["previtem"] = items[index - 1]
    if left > 1:
        position["nextitem"] = items[index + 1]
    return position
