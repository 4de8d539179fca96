from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clusterctl.node.modules.administration import checked, find_program
from clusterctl.node.modules.command_lines import umask_prefix, words_of
from clusterctl.node.modules.packages.requirements import is_plainly_met, project_of, requirements_of, versions_in
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_COMMANDS = {
    "present": ["install"],
    "latest": ["install", "-U"],
    "forcereinstall": ["install", "-U", "--force-reinstall"],
    "absent": ["uninstall", "-y"],
}
_QUIET = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}
_LIST = ["list", "--format=freeze"]


@dataclass(frozen=True)
class _Runner:
    task: Task
    folder: Path | None
    prefix: list[str]
    variables: dict[str, str]

    def run(self, argv: list[str]) -> subprocess.CompletedProcess[str]:
        done = self.task.run([*self.prefix, *argv], self.folder, None, **self.variables)
        done.args = argv  # So that a failure names the program, and not the shell that sets the umask.
        checked(done, cmd=argv)
        return done

    def ask(self, argv: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
        return self.task.ask(argv, self.folder, None, **{**self.variables, **variables})


@module()
def pip(
    task: Task,
    *,
    name: list[str] | None = None,
    version: str | None = None,
    requirements: str | None = None,
    state: Literal["present", "absent", "latest", "forcereinstall"] = "present",
    virtualenv: str | None = None,
    virtualenv_command: str = "virtualenv",
    virtualenv_python: str | None = None,
    virtualenv_site_packages: bool = False,
    executable: str | None = None,
    extra_args: str = "",
    editable: bool = False,
    chdir: str | None = None,
    break_system_packages: bool = False,
    umask: str | None = None,
) -> Result:
    """Install and remove Python packages, making the virtual environment if it is missing.

    It needs neither setuptools nor packaging on the node. Without `chdir`, pip runs in the home folder. Check mode asks
    pip itself, so it notices a missing dependency too; with a pip before 22.2 it reports a change for every range of
    versions.
    """
    if (name is None) == (requirements is None) or (executable and virtualenv):
        raise Failed("give either 'name' or 'requirements', and only one of 'executable' and 'virtualenv'")
    if version and state == "latest":
        raise Failed("'version' and 'state: latest' contradict each other")
    wanted = requirements_of(name or [], version)
    variables = {**_QUIET, **({"PIP_BREAK_SYSTEM_PACKAGES": "1"} if break_system_packages else {})}
    runner = _Runner(task, task.path(chdir).absolute() if chdir else None, umask_prefix(umask), variables)

    environment = (runner.folder or Path.cwd()) / task.path(virtualenv) if virtualenv else None
    is_new = environment is not None and not (environment / "bin" / "activate").exists()
    if is_new and task.check:
        return {"changed": True}
    if is_new:
        runner.run(
            [*_virtualenv_argv(task, virtualenv_command, virtualenv_python, virtualenv_site_packages), str(environment)]
        )
    program = _pip_in(environment) if environment else _pip_outside(task, executable)
    if not wanted and not requirements:
        return {"changed": is_new}
    if task.check:
        if extra_args or requirements or editable or state in ("latest", "forcereinstall"):
            return {"changed": True}
        return _predict(runner, program, wanted, state == "absent")

    argv = [*program, *_COMMANDS[state], *words_of(extra_args, "'extra_args'")]
    argv += [word for each in wanted for word in (["-e", each] if editable and state != "absent" else [each])]
    argv += ["-r", task.expand(requirements)] if requirements else []
    # pip installs from a repository anew every time, so only the list of packages can tell.
    by_listing = bool(requirements) or any(re.match(r"(git|hg|svn|bzr)\+", each) for each in wanted)
    before = runner.ask([*program, *_LIST]).stdout if by_listing else None
    done = runner.run(argv)
    if by_listing:
        changed = runner.ask([*program, *_LIST]).stdout != before
    else:
        changed = ("Successfully uninstalled" if state == "absent" else "Successfully installed") in done.stdout
    return {
        "changed": changed or is_new,
        "cmd": argv,
        "name": name,
        "version": version,
        "state": state,
        "requirements": requirements,
        "virtualenv": environment and str(environment),
        "stdout": done.stdout,
        "stderr": done.stderr,
    }


def _virtualenv_argv(task: Task, command: str, python: str | None, site_packages: bool) -> list[str]:
    argv = words_of(task.expand(command), "'virtualenv_command'")
    if not argv or not find_program(task, argv[0]):
        raise Failed(f"this node has no '{command}': install it, or set 'virtualenv_command: python3 -m venv'")
    is_venv = "venv" in argv[1:] or os.path.basename(argv[0]).startswith("pyvenv")
    if is_venv and python:
        raise Failed("venv takes no 'virtualenv_python': name that Python in 'virtualenv_command'")
    return argv + ["--system-site-packages"] * site_packages + ([] if is_venv else [f"-p{python or sys.executable}"])


def _pip_in(environment: Path) -> list[str]:
    script = environment / "bin" / "pip3"
    return [str(script)] if script.exists() else [str(environment / "bin" / "python"), "-m", "pip"]


def _pip_outside(task: Task, executable: str | None) -> list[str]:
    if not executable and task.ask([sys.executable, "-c", "import pip"]).returncode == 0:
        return [sys.executable, "-m", "pip"]
    if not (program := find_program(task, task.expand(executable or "pip3"))):
        raise Failed(f"this node has no {executable or 'pip3'}: install it first")
    return [os.path.abspath(program)]


def _predict(runner: _Runner, program: list[str], wanted: list[str], absent: bool) -> Result:
    def result(changed: bool, done: subprocess.CompletedProcess[str]) -> Result:
        return {"changed": changed, "cmd": shlex.join(done.args), "stdout": done.stdout, "stderr": done.stderr}

    # Even a dry run would fetch and build a folder or a URL.
    if not absent and not any("://" in each or ("/" in each and not each.endswith(".whl")) for each in wanted):
        done = runner.ask([*program, "install", "--no-index", "--dry-run", *wanted], PIP_BREAK_SYSTEM_PACKAGES="1")
        if "no such option" not in done.stderr:
            return result(done.returncode != 0 or "Would install" in done.stdout, done)
    done = runner.ask([*program, *_LIST])
    versions = versions_in(done.stdout)
    if absent:
        return result(any(project_of(each) in versions for each in wanted), done)
    return result(not all(is_plainly_met(each, versions) for each in wanted), done)
