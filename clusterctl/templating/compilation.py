"""From the text of a template or an expression to something that runs."""

import functools
from collections.abc import Iterator

import jinja2
from jinja2 import nodes

from clusterctl.errors import Place, suggest
from clusterctl.templating.embedded import ExpandEverywhere, expand_lookup_terms, is_lookup
from clusterctl.templating.environment import JINJA
from clusterctl.templating.errors import UnknownName, compiling, within
from clusterctl.templating.header import split_header
from clusterctl.templating.lookups import LOOKUP_NAMES, find_lookup
from clusterctl.templating.watchdog import unmetered

# Filters that are given the name of a filter or a test, and which of their arguments it is.
_NAMING = {"map": ("filter", 0), "select": ("test", 0), "reject": ("test", 0)}
_NAMING |= {"selectattr": ("test", 1), "rejectattr": ("test", 1)}


def compile_text(source: str, place: Place, *, expression: bool = False) -> jinja2.Template:
    """An unknown filter in a branch is no error until the branch is taken."""
    try:
        return _compile(str(source), expression)
    except Exception:
        check_text(source, place, expression=expression)
        raise


def check_text(source: str, place: Place, *, expression: bool = False) -> None:
    with compiling(place):
        refuse_unknown_names(_parse(str(source), expression), place)
        _compile(str(source), expression)


def refuse_unknown_names(tree: nodes.Template, place: Place) -> None:
    for kind, name, line in _names_used(tree):
        known = {"filter": JINJA.filters, "test": JINJA.tests, "lookup": LOOKUP_NAMES}[kind]
        if not (find_lookup(name) if kind == "lookup" else name in known):
            fix = suggest(name.rpartition(".")[2], (each for each in known if each.isidentifier()))
            if kind == "filter" and name in JINJA.tests:
                fix = f"It is a test: write 'is {name}'."
            raise UnknownName(f"the {kind} '{name}' is not supported", fix, within(place, line))


# Compiling costs fifty times as much as running, and every node runs the same text.
@functools.lru_cache(maxsize=8192)
def _compile(source: str, expression: bool) -> jinja2.Template:
    with unmetered():
        return JINJA.from_string(_parse(source, expression))


@functools.lru_cache(maxsize=256)
def _parse(source: str, expression: bool) -> nodes.Template:
    if not expression:
        options, source = split_header(source)
        syntax = JINJA.overlay(**options) if options else JINJA
        return expand_lookup_terms(syntax.parse(_with_literal_backslashes(source, syntax)))
    tree = nodes.Template([nodes.Output([JINJA.parse_expression(source)], lineno=1)], lineno=1)
    ExpandEverywhere().visit(tree)
    tree.set_environment(JINJA)
    return tree


def _with_literal_backslashes(source: str, syntax: jinja2.Environment) -> str:
    """Inside `{{ }}` a backslash is itself, YAML having had its turn."""
    if "\\" not in source:
        return source
    pieces = []
    in_expression = False
    for _, kind, piece in syntax.lex(source + "\n" if source.endswith("\n") else source):
        in_expression = kind == "variable_begin" or (in_expression and kind != "variable_end")
        pieces.append(repr(piece[1:-1]) if in_expression and kind == "string" else piece)
    return "".join(pieces)


def _names_used(tree: nodes.Template) -> Iterator[tuple[str, str, int]]:
    for node in tree.find_all((nodes.Filter, nodes.Test, nodes.Call)):
        kind, position = "", 0
        if isinstance(node, nodes.Test):
            yield "test", node.name, node.lineno
        elif isinstance(node, nodes.Filter):
            yield "filter", node.name, node.lineno
            kind, position = _NAMING.get(node.name, ("", 0))
        elif is_lookup(node):
            kind = "lookup"
        for argument in getattr(node, "args", ())[position : position + 1] if kind else ():
            if isinstance(argument, nodes.Const) and isinstance(argument.value, str):
                yield kind, argument.value, node.lineno
