"""Lookups that ask this machine's environment and programs."""

import os
import subprocess
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.templating.scope import Scope


def env_lookup(terms: list[Any], scope: Scope, *, default: Any = "") -> list[Any]:
    return [os.environ.get(term.split()[0], default) for term in terms]


def pipe_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [_output_of(term, scope).rstrip() for term in terms]


def lines_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [line for term in terms for line in _output_of(term, scope).splitlines()]


def _output_of(command: Any, scope: Scope) -> str:
    folder = scope.get("playbook_dir")
    done = subprocess.run(str(command), shell=True, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-500:]
        raise BadInput(f"a lookup's command ended with status {done.returncode} on this machine", said)
    return done.stdout.decode(errors="surrogateescape")
