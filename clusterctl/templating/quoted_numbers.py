"""In a job, text that spells a number calculates as that number. Where text could as well be meant, it is refused.

Jinja alone would give 10001000 for `steps * 2` with `steps: "1000"`. Text that stands in the expression itself, as
in `'0' * 5`, is left as text.
"""

import operator
from collections.abc import Callable
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from clusterctl.documents.spelling import SpelledBool, spelled, unspelled
from clusterctl.errors import BadInput
from clusterctl.templating.growth import OPERATORS

_CONVERT = "write '| int' or '| float' after it"
_ORDERINGS = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}


def _spelled_number(value: Any) -> Any:
    """None unless it is text that spells a number."""
    meant = spelled(value.strip()) if isinstance(value, str) else None
    return None if isinstance(meant, str | SpelledBool) else meant


def _as_number(value: Any) -> Any:
    if (number := _spelled_number(value)) is not None:
        return number
    if isinstance(value, str) and value.strip()[:1].isdigit() and "%" not in value:
        raise BadInput(f"'{value[:40]}' is used in a calculation, but is not a number", "Write it as 1000 or 1e3.")
    return value


def _beside(value: Any, other: Any) -> Any:
    """The value as it compares with the other."""
    if isinstance(value, str) and isinstance(other, int | float) and not isinstance(meant := spelled(value), str):
        return meant
    return value


def _pair(left: Any, right: Any, doing: str, as_text: str) -> tuple[Any, Any]:
    if _spelled_number(left) is not None and _spelled_number(right) is not None:
        problem = f"'{left}' and '{right}' are both text, so it is not clear how to {doing} them"
        raise BadInput(problem, f"For a number, take its quotes away or {_CONVERT}. {as_text}")
    return _beside(left, right), _beside(right, left)


def _add(left: Any, right: Any) -> Any:
    return OPERATORS["+"](*_pair(left, right, "add", "To join text, write ~ for +."))


def _compare(left: Any, relation: str, right: Any) -> Any:
    if relation in _ORDERINGS:
        return _ORDERINGS[relation](*_pair(left, right, "order", 'For versions, write \'is version("1.2", "<")\'.'))
    if relation in ("eq", "ne"):
        return _equal(left, right) == (relation == "eq")
    is_among = any(_equal(left, item) for item in right) if isinstance(right, list | tuple | range) else left in right
    return is_among == (relation == "in")


def _equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return unspelled(left) is unspelled(right)
    if isinstance(left, str) == isinstance(right, str):
        return bool(left == right)
    text, other = (left, right) if isinstance(left, str) else (right, left)
    # A version 12.10 is not "12.1", and `no` is not "0".
    return str(other) == text if hasattr(other, "spelling") else bool(_beside(text, other) == other)


def as_condition(value: Any) -> Any:
    return False if isinstance(value, str) and value.lower() == "false" else value


def _by_number(ordering: Callable[..., Any]) -> Callable[..., Any]:
    @jinja2.pass_environment
    def wrapper(environment: jinja2.Environment, items: Any, *arguments: Any, **options: Any) -> Any:
        items = list(items)
        if all(isinstance(item, int | float) or _spelled_number(item) is not None for item in items):
            items = list(map(_as_number, items))
        return ordering(environment, items, *arguments, **options)

    return wrapper


# No template can spell a name with a space, so only ReadNumbers brings these in.
_HELPERS = {"as number": _as_number, "add numbers": _add, "compare numbers": _compare, "as condition": as_condition}
FILTERS = _HELPERS | {name: _by_number(getattr(jinja2.filters, f"do_{name}")) for name in ("max", "min", "sort")}


def _through(helper: str, value: nodes.Expr, *more: nodes.Expr) -> nodes.Expr:
    return nodes.Filter(value, helper, list(more), [], None, None, lineno=value.lineno)


def _is_written_text(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Add | nodes.Mul):
        return _is_written_text(node.left) or _is_written_text(node.right)
    return isinstance(node, nodes.Concat) or (isinstance(node, nodes.Const) and isinstance(node.value, str))


def _number(operand: nodes.Expr) -> nodes.Expr:
    return operand if _is_written_text(operand) else _through("as number", operand)


def condition(test: Any) -> nodes.Expr:
    if isinstance(test, nodes.And | nodes.Or):
        test.left, test.right = condition(test.left), condition(test.right)
    return _through("as condition", test)


class ReadNumbers(NodeTransformer):
    def generic_visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> nodes.Node:
        node = super().generic_visit(node, *arguments, **options)
        if isinstance(node, nodes.Add):
            return node if _is_written_text(node) else _through("add numbers", node.left, node.right)
        if isinstance(node, nodes.Mod) and _is_written_text(node.left):
            return node  # A format.
        if isinstance(node, nodes.Mul | nodes.Sub | nodes.Div | nodes.FloorDiv | nodes.Mod | nodes.Pow):
            node.left, node.right = _number(node.left), _number(node.right)
        elif isinstance(node, nodes.Neg | nodes.Pos):
            node.node = _number(node.node)
        elif isinstance(node, nodes.Not):
            node.node = condition(node.node)
        elif isinstance(node, nodes.If | nodes.CondExpr):
            node.test = condition(node.test)
        elif isinstance(node, nodes.Compare):
            return _comparison(node)
        return node


def _comparison(node: nodes.Compare) -> nodes.Expr:
    """`a < b < c` is `a < b and b < c`."""
    lefts = [node.expr, *(each.expr for each in node.ops)]
    whole, *others = (
        _through("compare numbers", left, nodes.Const(each.op), each.expr)
        for left, each in zip(lefts, node.ops, strict=False)
    )
    for other in others:
        whole = nodes.And(whole, other, lineno=node.lineno)
    return whole
