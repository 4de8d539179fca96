"""Templates that are files of their own, for the `template` module and lookup."""

import datetime
import functools
import os
import pwd
import traceback
from collections.abc import Generator, Mapping
from pathlib import Path
from types import CodeType
from typing import Any

import jinja2

from clusterctl.documents.text import read_bytes
from clusterctl.documents.vault import Vault, is_encrypted
from clusterctl.errors import BadInput, Place
from clusterctl.templating.compilation import refuse_unknown_names
from clusterctl.templating.effort import EFFORT
from clusterctl.templating.embedded import expand_lookup_terms
from clusterctl.templating.environment import JINJA, as_text, concatenate, run, with_newlines_of
from clusterctl.templating.errors import TemplateSyntax, compiling, explained
from clusterctl.templating.header import split_header
from clusterctl.templating.plain import plain
from clusterctl.templating.scope import Scope
from clusterctl.templating.search import search_path
from clusterctl.templating.watchdog import unmetered


def render_file(path: Path, scope: Scope, **jinja_options: Any) -> str:
    """An option that is None keeps its default."""
    return as_text(evaluate_file(path, scope, jinja_options))


def evaluate_file(path: Path, scope: Scope, options: Mapping[str, Any], extra: Mapping[str, Any] | None = None) -> Any:
    """A file that prints one value and nothing more gives that value."""
    place = Place(str(path))
    with compiling(place):
        header, source = split_header(_read(path, scope.vault))
    options = {name: value for name, value in options.items() if value is not None} | header
    lines_skipped = 1 if header else 0
    folders = [*search_path(scope), path.parent]
    search = tuple(each for folder in folders for each in (folder / "templates", folder))
    with compiling(place):
        environment = _environment(search, scope.vault, tuple(options.items()))
    template = _template(environment, source, place.file, lines_skipped)
    scope = scope.with_variables({**_describe(path, scope), **(extra or {})})

    def work() -> Any:
        EFFORT.descend(place)
        try:
            return run(template, scope, _collect)
        except Exception as error:
            where = _where(error, template, lines_skipped) or place
            if isinstance(error, jinja2.TemplateNotFound):
                fix = "Put it next to this one, or in templates/."
                raise BadInput(f"cannot find the template '{error.name}'", fix, where) from None
            raise explained(error, where) from None
        finally:
            EFFORT.depth -= 1

    if not source:
        return ""
    result = scope.finish(work, template.root_render_func.__code__, place)
    return with_newlines_of(source, result, environment.newline_sequence)


def _collect(output: Generator[Any, None, None]) -> Any:
    pieces = []
    for piece in output:
        try:
            pieces.append(piece if isinstance(piece, range) else plain(piece))
        except Exception as error:
            output.throw(error)  # So that the traceback has the template's line.
    return concatenate(pieces)


def _where(error: Exception, outermost: jinja2.Template, lines_skipped: int) -> Place | None:
    place = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        template = frame.f_globals.get("__jinja_template__")
        if template is not None and template.name:
            skipped = lines_skipped if template is outermost else 0
            place = Place(template.filename, template.get_corresponding_lineno(line) + skipped)
    return place


def _read(path: Path, vault: Vault) -> str:
    data = read_bytes(path)
    return (vault.decrypt(data, Place(str(path))) if is_encrypted(data) else data).decode(errors="surrogateescape")


@functools.lru_cache(maxsize=256)
def _environment(search: tuple[Path, ...], vault: Vault, options: tuple[tuple[str, Any], ...]) -> jinja2.Environment:
    return JINJA.overlay(loader=_Loader(search, vault), cache_size=0, **dict(options))


def _template(environment: jinja2.Environment, source: str, file: str, lines_skipped: int) -> jinja2.Template:
    """Made anew each time, for a Template remembers what importing it gave, which may differ from node to node."""
    return jinja2.Template.from_code(environment, _compile(environment, source, file, lines_skipped), {})


@functools.lru_cache(maxsize=256)
def _compile(environment: jinja2.Environment, source: str, file: str, lines_skipped: int) -> CodeType:
    place = Place(file, 1 + lines_skipped)
    try:
        with compiling(place), unmetered():
            tree = expand_lookup_terms(environment.parse(source))
            try:
                return environment.compile(tree, file, file, raw=False)
            except jinja2.TemplateAssertionError:
                refuse_unknown_names(tree, place)
                raise
    except TemplateSyntax as error:
        if is_encrypted(read_bytes(Path(file))):
            raise TemplateSyntax("the template is not valid once decrypted", place=error.place) from None
        raise


class _Loader(jinja2.BaseLoader):
    def __init__(self, search: tuple[Path, ...], vault: Vault) -> None:
        self._search = search
        self._vault = vault

    def load(self, environment: jinja2.Environment, name: str, globals: Any = None) -> jinja2.Template:  # noqa: A002
        parts = jinja2.loaders.split_template_path(name)
        for folder in self._search:
            if (path := folder.joinpath(*parts)).is_file():
                return _template(environment, _read(path, self._vault), str(path), 0)
        raise jinja2.TemplateNotFound(name)


def _describe(path: Path, scope: Scope) -> dict[str, Any]:
    status = path.stat()
    try:
        owner: str | int = pwd.getpwuid(status.st_uid).pw_name
    except KeyError:
        owner = status.st_uid
    defaults = {"ansible_managed": "Ansible managed", "template_path": str(path), "template_destpath": None}
    return {name: value for name, value in defaults.items() if name not in scope} | {
        "template_fullpath": os.path.abspath(path),
        "template_host": os.uname().nodename,
        "template_mtime": datetime.datetime.fromtimestamp(status.st_mtime),
        "template_run_date": datetime.datetime.now(),
        "template_uid": owner,
    }
