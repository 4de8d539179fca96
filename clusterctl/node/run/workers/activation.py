"""What `source bin/activate`, `conda activate` and `source SCRIPT` do to an environment, with no interactive shell.

The result is worked out where the job runs and is never stored, since a set-up script may export secrets.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator, Mapping

from clusterctl.node.files import read_json
from clusterctl.node.host import CONDA_ROOTS
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.plan import Activation
from clusterctl.node.system_files import names_in, read

BOOTSTRAPPED = "~/clusterctl/envs"
# A supervisor has 30 s to join its run.
_TIMEOUT = 25
# The scripts must see no arguments: conda's `activate` would take them for a name. As in conda, a hook may fail.
_SOURCE = """
exec 9>&1 1>&2
clusterctl_hooks=("${@:2:$1}") clusterctl_scripts=("${@:2+$1}")
set --
for clusterctl_file in "${clusterctl_hooks[@]}"; do source "$clusterctl_file" 9>&-; done
for clusterctl_file in "${clusterctl_scripts[@]}"; do
    { source "$clusterctl_file"; clusterctl_status=$?; } 9>&-
    [ $clusterctl_status = 0 ] || { echo "$clusterctl_file ended with status $clusterctl_status"; exit 1; }
done
/usr/bin/env -0 >&9
"""
_SET_BY_BASH = ("_", "SHLVL", "PWD", "OLDPWD", "SHELLOPTS")


def locate(kind: str, wanted: str, env: Mapping[str, str]) -> Path | None:
    """The folder of a venv or a conda environment, given by name or by path."""
    mark = "conda-meta" if kind == "conda" else "bin/activate"
    return next((folder for folder in _candidates(kind, wanted, env) if os.path.exists(folder / mark)), None)


def _candidates(kind: str, wanted: str, env: Mapping[str, str]) -> Iterator[Path]:
    if "/" in wanted:
        yield Path(os.path.expanduser("~"), os.path.expanduser(wanted))
    elif kind == "conda" and wanted == "base":
        yield from _conda_roots(env)
    else:
        yield from (folder for folder in _named(kind, env) if folder.name == wanted)


def _named(kind: str, env: Mapping[str, str]) -> Iterator[Path]:
    yield from _children(Path(os.path.expanduser(BOOTSTRAPPED)))
    if kind == "conda":
        for folder in filter(None, env.get("CONDA_ENVS_PATH", "").split(":")):
            yield from _children(Path(folder))
        for root in _conda_roots(env):
            yield from _children(root / "envs")
        yield from _registered_by_conda()


def _children(folder: Path) -> list[Path]:
    return [folder / name for name in names_in(str(folder))]


def _registered_by_conda() -> list[Path]:
    return [Path(line) for line in read(os.path.expanduser("~/.conda/environments.txt")).split("\n") if line]


def _conda_roots(env: Mapping[str, str]) -> list[Path]:
    programs = filter(None, (env.get("CONDA_EXE"), shutil.which("conda", path=env.get("PATH"))))
    return [
        *(Path(os.path.realpath(program)).parent.parent for program in programs),
        *map(Path, filter(None, [env.get("MAMBA_ROOT_PREFIX")])),
        *(Path(os.path.expanduser(root)) for root in CONDA_ROOTS),
        *(folder for folder in _registered_by_conda() if os.path.isdir(folder / "condabin")),
    ]


def _require(kind: str, wanted: str, env: Mapping[str, str]) -> Path:
    what = "conda environment" if kind == "conda" else "virtual environment"
    folder = locate(kind, wanted, env)
    if folder and not os.path.exists(f"{folder}.unfinished"):
        return folder
    if folder:
        raise Refusal(f"bootstrap has not finished the {what} '{wanted}'", "Run 'clusterctl bootstrap' again.")
    present = sorted({each.name for each in _named(kind, env) if locate(kind, str(each), env)})
    here = f"This node has: {', '.join(present)}. " if present else ""
    fix = "Make it with bootstrap, or give its path on the nodes. 'clusterctl jobs JOB' shows what a job needs."
    raise Refusal(f"there is no {what} '{wanted}'", here + fix)


def activated(activation: Activation, env: Mapping[str, str], workdir: str) -> dict[str, str]:
    result = dict(env)
    hooks: list[Path] = []
    if activation["venv"]:
        hooks = [_require("venv", activation["venv"], env) / "bin/activate"]
    elif activation["conda"]:
        prefix = _require("conda", activation["conda"], env)
        result.update(_conda_variables(prefix, env.get("PATH", os.defpath)))
        hooks = sorted(prefix.glob("etc/conda/activate.d/*.sh"))
    scripts = [Path(workdir, os.path.expanduser(script)) for script in activation["source"]]
    for script in scripts:
        if not os.path.isfile(script):
            raise Refusal(f"the set-up script {script} does not exist", "Check 'source' in the job.")
    return _sourced(hooks, scripts, result, workdir) if hooks or scripts else result


def _conda_variables(prefix: Path, path: str) -> dict[str, str]:
    variables = {
        "PATH": f"{prefix}/bin:{path}",
        "CONDA_PREFIX": str(prefix),
        "CONDA_DEFAULT_ENV": prefix.name,
        "CONDA_SHLVL": "1",
    }
    of_packages = [read_json(file) for file in sorted(prefix.glob("etc/conda/env_vars.d/*"))]
    for declared in (*of_packages, (read_json(prefix / "conda-meta/state") or {}).get("env_vars")):
        variables.update({name: str(value) for name, value in (declared or {}).items() if value != "***unset***"})
    return variables


def _sourced(hooks: list[Path], scripts: list[Path], env: dict[str, str], workdir: str) -> dict[str, str]:
    if not (bash := shutil.which("bash")):
        raise Refusal("there is no bash to activate the job's environment", "Install it, or use 'python:' in the job.")
    argv = [bash, "--norc", "-c", _SOURCE, "bash", str(len(hooks)), *map(str, (*hooks, *scripts))]
    fix = "It has to work in a shell that is not interactive, and end with status 0."
    folder = workdir if os.path.isdir(workdir) else "/"  # The check comes before the run has one.
    # A file, since a program that a script leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as errors:
        try:
            dump = subprocess.run(
                argv,
                env=env,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                timeout=_TIMEOUT,
            ).stdout
        except subprocess.TimeoutExpired:
            fix = "Move slow work from the set-up scripts to a step under 'before'."
            raise Refusal(f"activating the job's environment took more than {_TIMEOUT} s", fix) from None
        if not dump:
            errors.seek(0)
            last_lines = errors.read()[-600:].decode(errors="replace").strip().splitlines()[-3:]
            raise Refusal(f"a set-up script failed: {'; '.join(last_lines) or 'it exited the shell'}", fix)
    variables = (entry.partition("=") for entry in os.fsdecode(dump).split("\0") if entry)
    return {name: value for name, _, value in variables if name not in _SET_BY_BASH}
