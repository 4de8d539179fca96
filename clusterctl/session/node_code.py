"""The node code as it travels: the core when an agent starts, and any other module's files when it is first used."""

import functools
import hashlib
import json
import marshal
import re
import zlib
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path

import clusterctl

_ROOT = Path(clusterctl.__file__).parent.parent
_CORE = tuple(f"clusterctl/node/{name}.py" for name in ("__init__", "agent", "loader", "refusal", "wire"))
_FOR_TYPES_ONLY = re.compile(r"^if TYPE_CHECKING:\n(?:    .*\n)+", re.MULTILINE)
_IMPORT = re.compile(r"from (clusterctl\.node[\w.]*) import (\([^)]*\)|.*)")


def _sources(files: Iterable[str]) -> bytes:
    return json.dumps({"clusterctl/__init__.py": ""} | {file: _source(file) for file in files}).encode()


@functools.cache
def core() -> bytes:
    return zlib.compress(_sources(_CORE))


@functools.cache
def _run_code() -> bytes:
    """All that a run's own processes need."""
    paths = [*_ROOT.glob("clusterctl/node/*.py"), *_ROOT.glob("clusterctl/node/run/**/*.py")]
    return _sources(
        sorted({str(path.relative_to(_ROOT)) for path in paths} | files_for("clusterctl.node.transfer.source"))
    )


@functools.cache
def run_code_version() -> str:
    return hashlib.sha256(_run_code()).hexdigest()[:24]


@functools.cache
def run_code_packed() -> bytes:
    return zlib.compress(_run_code())


@functools.cache
def _source(file: str) -> str:
    return (_ROOT / file).read_text(encoding="utf-8")


@functools.cache
def _file_of(module: str) -> str | None:
    stem = module.replace(".", "/")
    if not stem.startswith("clusterctl/node/") or f"{stem}.py" in _CORE:
        return None
    return next((file for file in (f"{stem}.py", f"{stem}/__init__.py") if (_ROOT / file).is_file()), None)


@functools.cache
def files_for(module: str) -> frozenset[str]:
    """Those that importing it may need, beyond the core."""
    found: set[str] = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if (file := _file_of(name)) and file not in found:
            found.add(file)
            waiting.append(name.rpartition(".")[0])
            for package, names in _IMPORT.findall(_FOR_TYPES_ONLY.sub("", _source(file))):
                waiting += [package, *(f"{package}.{each}" for each in re.findall(r"\w+", names))]
    return frozenset(found)


@functools.cache
def parcel(files: frozenset[str], compiled: bool) -> bytes:
    """Compiling takes a third of an agent's time, and is spared to a node whose Python is the same as ours."""
    contents = {file: _bytecode(file) if compiled else _source(file) for file in sorted(files)}
    return zlib.compress(marshal.dumps(contents, 4), 1)


def _bytecode(file: str) -> bytes:
    return marshal.dumps(SourceFileLoader(file, str(_ROOT / file)).get_code(file))
