"""The modules that a script cannot start without, found by reading it and the user's own modules that it imports."""

from __future__ import annotations

import ast
import os
from typing import Sequence, TypedDict

_MOST_FILES = 500


class Imports(TypedDict):
    modules: list[str]
    bends_path: bool  # Then a module that is missing for us may be there for the script.


def imports_of(script: str, roots: Sequence[str]) -> Imports:
    """Only statements at the top level count: one under `try`, `if` or `def` may never run, or may fail harmlessly."""
    roots = [os.path.dirname(script), *roots]
    found: Imports = {"modules": [], "bends_path": False}
    seen: set[str] = set()

    def follow(folder: str, parts: Sequence[str]) -> None:
        for depth in range(1, len(parts) + 1):
            stem = os.path.join(folder, *parts[:depth])
            for file in filter(os.path.exists, (f"{stem}.py", f"{stem}/__init__.py")):
                scan(file)

    def need(module: str, names: Sequence[str]) -> None:
        parts = module.split(".")
        own = (root for root in roots if any(os.path.exists(os.path.join(root, parts[0] + end)) for end in ("", ".py")))
        if (root := next(own, None)) is not None:
            for name in names or [""]:
                follow(root, [*parts, *filter(None, [name])])
        elif module not in found["modules"]:
            found["modules"].append(module)

    def scan(file: str) -> None:
        if file in seen or len(seen) >= _MOST_FILES:
            return
        seen.add(file)
        try:
            with open(file, "rb") as stream:
                source = stream.read()
            statements = ast.parse(source).body
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return  # The job's Python may be newer than this one.
        found["bends_path"] |= b"sys.path" in source
        for statement in statements:
            if isinstance(statement, ast.Import):
                for alias in statement.names:
                    need(alias.name, ())
            elif isinstance(statement, ast.ImportFrom) and statement.level:
                folder = os.path.normpath(os.path.join(file, *[".."] * statement.level))
                for alias in statement.names:
                    follow(folder, [*filter(None, (statement.module or "").split(".")), alias.name])
            elif isinstance(statement, ast.ImportFrom) and statement.module:
                need(statement.module, [alias.name for alias in statement.names])

    scan(script)
    return found
