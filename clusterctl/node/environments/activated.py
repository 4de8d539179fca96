"""Running commands on a node as if its environment had been activated."""

from __future__ import annotations

import os
import shlex
import signal
from pathlib import Path

from clusterctl.node.environments import constraints
from clusterctl.node.environments.installed import Environment
from clusterctl.node.environments.model import Access, Definition, Step, Versions
from clusterctl.node.environments.runner import ProgramFailed, Runner, open_runner
from clusterctl.node.modules.task import Result, Task
from clusterctl.node.refusal import Refusal

# One shell reads the scripts and becomes the program, so that their ulimit, umask and cd hold for it too.
# A script sees the caller's arguments and may change them, so they are put aside.
_SOURCE_THEN_RUN = """
count=$1; shift; words=("$@"); set --
for script in "${words[@]:0:count}"; do . "$script"; done
exec "${words[@]:count}"
"""
# It computes on each kind of GPU, since is_available() is true even where torch has no code for one.
# That another program is using the GPU says nothing against this torch.
_TORCH_TRIAL = """
import signal, sys
signal.alarm(300)
try:
    import torch
    torch.cuda.init()
    for index in {torch.cuda.get_device_name(index): index for index in range(torch.cuda.device_count())}.values():
        torch.ones(8, device=f"cuda:{index}").sum().item()
except Exception as error:
    if "out of memory" not in str(error) and "busy or unavailable" not in str(error):
        sys.exit("".join(str(error).strip().splitlines()[:1]) or repr(error))
"""


class Activated:
    def __init__(self, environment: Environment, definition: Definition, runner: Runner, bundle: Path | None) -> None:
        self._environment = environment
        self._definition = definition
        self._runner = runner
        self._pip_args = [] if bundle else definition["pip_args"]
        folder, path = environment.folder, runner.env.get("PATH", os.defpath)
        self._env = {name: value for name, value in runner.env.items() if name not in ("PYTHONHOME", "VIRTUAL_ENV")}
        self._env["CONDA_PREFIX" if definition["kind"] == "conda" else "VIRTUAL_ENV"] = str(folder)
        # conda's Python would otherwise count what ~/.local holds as installed.
        self._env.update(PATH=f"{folder}/bin:{path}", PYTHONNOUSERSITE="1")
        if bundle:
            self._env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=(bundle / "wheels").as_uri())

    def perform(self, step: Step, strict: Versions, loose: Versions) -> None:
        folder = self._environment.checkouts / step["checkout"] if step["checkout"] else Path.home()
        what = shlex.join(step["argv"]) + (f", in {step['checkout']}," if step["checkout"] else "")
        command, private = constraints.index_command(step["argv"]), self._runner.private
        if not command:
            env = dict(step["env"])
            if strict and "--no-index" not in step["argv"]:
                theirs = env.get("PIP_CONSTRAINT") or self._env.get("PIP_CONSTRAINT", "")
                env["PIP_CONSTRAINT"] = f"{theirs} {constraints.write_pins(strict, private).as_uri()}".strip()
            return self.run(step["argv"], env, folder, what)
        # Python compiles a module when it is first imported, and most of torch never is. Without --use-pep517, an
        # older pip builds with whatever tools it finds, and a new venv has none.
        usual = [] if step["checkout"] else ["--no-compile", "--use-pep517"]
        arguments = [str(private / word) if word in self._definition["files"] else word for word in command[1:]]

        def attempt(constraint: list[str]) -> None:
            self.pip([command[0], *usual, *self._pip_args, *constraint, *arguments], step["env"], folder, what)

        # As an option and not a variable, so that the versions do not also bind pip's own build environments.
        return constraints.with_constraints(attempt, strict, loose, private)

    def install(self, *arguments: str) -> None:
        self.pip(["install", "--no-compile", *self._pip_args, *arguments], {})

    def pip(self, arguments: list[str], env: dict[str, str], folder: Path | None = None, what: str = "") -> None:
        argv = [str(self._environment.python), "-m", "pip", *arguments]
        self.run(argv, env, folder or Path.home(), what or f"pip {arguments[0]}")

    def run(self, argv: list[str], env: dict[str, str], folder: Path, what: str) -> None:
        scripts = [Path.home() / Path(each).expanduser() for each in self._definition["source"]]
        for script in (each for each in scripts if not each.is_file()):
            raise Refusal(f"there is no script {script}, which 'source' names.")
        if scripts := sorted(self._environment.folder.glob("etc/conda/activate.d/*.sh")) + scripts:
            argv = ["bash", "-c", _SOURCE_THEN_RUN, "bash", str(len(scripts)), *map(str, scripts), *argv]
        try:
            self._runner._replace(env={**self._env, **env}).run(argv, what, folder)
        except FileNotFoundError:
            raise Refusal(f"{what} cannot start: there is no program {argv[0]}.") from None


def check_torch(task: Task, root: str, definitions: list[Definition], access: Access) -> Result:
    """Whether the torch of each environment can use the node's GPUs."""
    problems = []
    with open_runner(task, access) as runner:
        for definition in definitions:
            environment = Environment(root, definition["name"])
            try:
                if version := environment.all_versions().get("torch"):
                    argv = [str(environment.python), "-IB", "-c", _TORCH_TRIAL]
                    Activated(environment, definition, runner, None).run(argv, definition["env"], Path.home(), "Python")
            except ProgramFailed as failure:
                is_late = failure.what.endswith(f"status {-signal.SIGALRM}.")
                cause = "it did not answer" if is_late else (failure.output.strip().splitlines() or [failure.what])[-1]
                problems.append(f"{environment.name}: torch {version} cannot use this node's GPUs: {cause}")
    return {"problems": problems}
