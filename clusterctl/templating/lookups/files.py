"""Lookups that read files on this machine."""

import configparser
import glob
import os
import re
from typing import Any

from clusterctl.documents.vault import is_encrypted
from clusterctl.errors import BadInput, Place
from clusterctl.templating.effort import MAX_CHARACTERS
from clusterctl.templating.filters.logic import is_on
from clusterctl.templating.filters.paths import FILTERS
from clusterctl.templating.lookups.terms import with_inline_options
from clusterctl.templating.scope import Scope
from clusterctl.templating.search import candidates, require
from clusterctl.templating.watchdog import matched, unmetered


def _content(name: Any, scope: Scope, encoding: str = "utf-8") -> str:
    path = require(str(name), "files", scope)
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size or MAX_CHARACTERS, MAX_CHARACTERS) + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path} on this machine: {error.strerror}") from None
    if len(data) > MAX_CHARACTERS:
        raise BadInput(f"{path} is larger than the limit of {MAX_CHARACTERS >> 20} MiB", "Send it with 'copy'.")
    if is_encrypted(data):
        with unmetered():
            data = scope.vault.decrypt(data, Place(str(path)))
    return data.decode(encoding, "surrogateescape")


def file_lookup(terms: list[Any], scope: Scope, *, lstrip: Any = False, rstrip: Any = True) -> list[Any]:
    texts = [_content(term, scope) for term in terms]
    texts = [text.lstrip() for text in texts] if is_on(lstrip) else texts
    return [text.rstrip() for text in texts] if is_on(rstrip) else texts


def unvault_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [_content(term, scope) for term in terms]


def template_lookup(
    terms: list[Any],
    scope: Scope,
    *,
    template_vars: dict[str, Any] | None = None,
    trim_blocks: Any = True,
    variable_start_string: str | None = None,
    variable_end_string: str | None = None,
    comment_start_string: str | None = None,
    comment_end_string: str | None = None,
    convert_data: Any = None,  # These two have no effect in ansible-core 2.19 either.
    jinja2_native: Any = None,
) -> list[Any]:
    options = {
        "trim_blocks": is_on(trim_blocks),
        "variable_start_string": variable_start_string,
        "variable_end_string": variable_end_string,
        "comment_start_string": comment_start_string,
        "comment_end_string": comment_end_string,
    }
    paths = [(require(term, "templates", scope), {"template_path": term} | (template_vars or {})) for term in terms]
    return [scope.evaluate_file(path, scope, options, extra) for path, extra in paths]


def fileglob_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    found: list[str] = []
    for term in terms:
        folder, pattern = os.path.split(term)
        folders = [path for path in candidates(folder, "files", scope) if path.is_dir()]
        globs = (os.path.join(glob.escape(str(path)), pattern) for path in (folders[:1] if folder else folders))
        found += next(filter(None, map(FILTERS["fileglob"], globs)), [])
    return found


def ini_lookup(
    terms: list[Any],
    scope: Scope,
    *,
    file: str = "ansible.ini",
    section: str = "global",
    type: str = "ini",  # noqa: A002
    re: Any = False,
    default: Any = "",
    encoding: str = "utf-8",
    case_sensitive: Any = False,
    allow_no_value: Any = False,
    interpolation: Any = True,
) -> list[Any]:
    given = {"file": file, "section": section, "type": type, "re": re, "default": default, "encoding": encoding}
    given |= {"case_sensitive": case_sensitive, "allow_no_value": allow_no_value, "interpolation": interpolation}
    return [value for term in terms for value in _ini_values(*with_inline_options("ini", term, given), scope)]


def _ini_values(key: str, options: dict[str, Any], scope: Scope) -> list[Any]:
    if options["type"] not in ("ini", "properties"):
        raise BadInput(f"the lookup 'ini' reads the types ini and properties, not '{options['type']}'")
    parser = configparser.ConfigParser(
        allow_no_value=is_on(options["allow_no_value"]),
        interpolation=configparser.BasicInterpolation() if is_on(options["interpolation"]) else None,
    )
    if is_on(options["case_sensitive"]):
        parser.optionxform = str  # type: ignore[method-assign, assignment]
    section, text = options["section"], _content(options["file"], scope, options["encoding"])
    try:
        parser.read_string(f"[{section}]\n{text}" if options["type"] == "properties" else text)
    except configparser.Error as error:  # Its message would quote the line, which may hold a secret.
        raise BadInput(f"{options['file']} is not a valid INI file ({error.__class__.__name__})") from None
    if section not in parser:
        raise BadInput(f"{options['file']} has no section [{section}]")
    if is_on(options["re"]):
        return [value for name, value in parser.items(section) if matched(re.compile(key), "match", name)]
    value = parser.get(section, key, fallback=options["default"])
    return [] if value is None else [value]
