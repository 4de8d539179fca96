"""Templates inside quotes, as in `lookup('file', '{{ folder }}/key')`: deprecated in Ansible, and common."""

from typing import Any

from jinja2 import TemplateSyntaxError, nodes
from jinja2.visitor import NodeTransformer

from clusterctl.templating.environment import JINJA
from clusterctl.templating.scope import is_template


def is_lookup(node: nodes.Node) -> bool:
    called = node.node if isinstance(node, nodes.Call) else None
    return isinstance(called, nodes.Name) and called.name in ("lookup", "query", "q")


def expand_lookup_terms(tree: nodes.Template) -> nodes.Template:
    """Only what is written in the template itself is expanded, never a value."""
    for call in list(filter(is_lookup, tree.find_all(nodes.Call))):
        call.args[1:] = map(_literal_expanded, call.args[1:])
    return tree


def _literal_expanded(term: nodes.Expr) -> nodes.Expr:
    if isinstance(term, nodes.List):
        term.items = list(map(_literal_expanded, term.items))
    elif isinstance(term, nodes.Dict):
        for pair in term.items:
            pair.value = _literal_expanded(pair.value)
    return _expanded(term) if isinstance(term, nodes.Const) else term


class ExpandEverywhere(NodeTransformer):
    def visit_Const(self, node: nodes.Const) -> nodes.Expr:
        return _expanded(node)


def _expanded(constant: nodes.Const) -> nodes.Expr:
    if not (isinstance(constant.value, str) and is_template(constant.value)):
        return constant
    pieces: list[Any] = []
    for statement in JINJA.parse(constant.value).body:
        if not isinstance(statement, nodes.Output):
            raise TemplateSyntaxError("{% %} cannot stand inside quotes here; put it in a variable", constant.lineno)
        pieces += [nodes.Const(each.data) if isinstance(each, nodes.TemplateData) else each for each in statement.nodes]
    whole: nodes.Expr = pieces[0] if len(pieces) == 1 else nodes.Concat(pieces)
    whole.set_lineno(constant.lineno, override=True).set_environment(JINJA)
    return whole
