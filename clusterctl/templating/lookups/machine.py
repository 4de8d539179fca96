"""Lookups that ask this machine's environment and programs."""

import os
import subprocess
import tempfile
from typing import Any

from clusterctl.documents.password_variables import child_environment
from clusterctl.errors import BadInput
from clusterctl.templating.effort import MAX_CHARACTERS, too_large
from clusterctl.templating.scope import Scope
from clusterctl.templating.watchdog import unmetered


def env_lookup(terms: list[Any], scope: Scope, *, default: Any = "") -> list[Any]:
    return [child_environment().get(term.split()[0], default) for term in terms]


def pipe_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [_output_of(term, scope).rstrip() for term in terms]


def lines_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [line for term in terms for line in _output_of(term, scope).splitlines()]


def _output_of(command: Any, scope: Scope) -> str:
    folder, env = scope.get("playbook_dir"), child_environment()
    with (
        unmetered(),
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            str(command),
            shell=True,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process,
    ):
        assert process.stdout
        if len(output := process.stdout.read(MAX_CHARACTERS + 1)) > MAX_CHARACTERS:
            process.kill()
            raise too_large()
        if status := process.wait():
            errors.seek(max(errors.seek(0, os.SEEK_END) - 500, 0))
            stderr = errors.read().decode(errors="replace").strip()
            raise BadInput(f"a lookup's command ended with status {status} on this machine", stderr)
    return output.decode(errors="surrogateescape")
