"""Running commands on a node as if its environment had been activated."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from clusterctl.node.environments import constraints
from clusterctl.node.environments.installed import Environment
from clusterctl.node.environments.model import Definition, Step, Versions
from clusterctl.node.environments.runner import Runner
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.workers.activation import conda_variables, sourced


class Activated:
    def __init__(self, environment: Environment, definition: Definition, runner: Runner, bundle: Path | None) -> None:
        self._environment = environment
        self._definition = definition
        self._runner = runner
        self._pip_args = [] if bundle else definition["pip_args"]
        folder, path = environment.folder, runner.env.get("PATH", os.defpath)
        self._env = {name: value for name, value in runner.env.items() if name not in ("PYTHONHOME", "VIRTUAL_ENV")}
        if definition["kind"] == "conda":
            self._env.update(conda_variables(folder, path))
        else:
            self._env.update(VIRTUAL_ENV=str(folder), PATH=f"{folder}/bin:{path}")
        self._env["PYTHONNOUSERSITE"] = "1"  # conda's Python would otherwise count what ~/.local holds as installed.
        if bundle:
            self._env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=(bundle / "wheels").as_uri())

    def perform(self, step: Step, pins: Versions, is_strict: bool) -> None:
        folder = self._environment.checkouts / step["checkout"] if step["checkout"] else Path.home()
        what = shlex.join(step["argv"]) + (f", in {step['checkout']}," if step["checkout"] else "")
        command, private = constraints.index_command(step["argv"]), self._runner.private
        if not command:
            env = dict(step["env"])
            if pins and is_strict and "--no-index" not in step["argv"]:
                theirs = env.get("PIP_CONSTRAINT") or self._env.get("PIP_CONSTRAINT", "")
                env["PIP_CONSTRAINT"] = f"{theirs} {constraints.write_pins(pins, private).as_uri()}".strip()
            return self._run(step["argv"], env, folder, what)
        # Python compiles a module when it is first imported, and most of torch never is. Without --use-pep517, an
        # older pip builds with whatever tools it finds, and a new venv has none.
        usual = [] if step["checkout"] else ["--no-compile", "--use-pep517"]
        arguments = [str(private / word) if word in self._definition["files"] else word for word in command[1:]]

        def attempt(constraint: list[str]) -> None:
            self.pip([command[0], *usual, *self._pip_args, *constraint, *arguments], step["env"], folder, what)

        # As an option and not a variable, so that the versions do not also bind pip's own build environments.
        return constraints.with_constraints(attempt, pins if is_strict else {}, {} if is_strict else pins, private)

    def install(self, *arguments: str) -> None:
        self.pip(["install", "--no-compile", *self._pip_args, *arguments], {})

    def pip(self, arguments: list[str], env: dict[str, str], folder: Path | None = None, what: str = "") -> None:
        argv = [str(self._environment.python), "-m", "pip", *arguments]
        self._run(argv, env, folder or Path.home(), what or f"pip {arguments[0]}")

    def python(self, program: str) -> None:
        self._run([str(self._environment.python), "-IB", "-c", program], self._definition["env"], Path.home(), "Python")

    def _run(self, argv: list[str], env: dict[str, str], folder: Path, what: str) -> None:
        scripts = [Path.home() / Path(each).expanduser() for each in self._definition["source"]]
        for script in (each for each in scripts if not each.is_file()):
            raise Refusal(f"there is no script {script}, which 'source' names.")
        hooks = sorted(self._environment.folder.glob("etc/conda/activate.d/*.sh")) + scripts
        env = sourced(hooks, [], {**self._env, **env}, str(folder), None) if hooks else {**self._env, **env}
        try:
            self._runner._replace(env=env).run(argv, what, folder)
        except FileNotFoundError:
            raise Refusal(f"{what} cannot start: there is no program {argv[0]}.") from None
