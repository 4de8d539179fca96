"""Running commands on a node as if its environment had been activated."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from environments import pinning
from environments.installed import Environment
from environments.model import Definition, Problem, Step, Versions
from environments.programs import Shop, run

# A script that is read sees the caller's arguments and may change them, so they are put aside.
_SOURCE_THEN_RUN = 'count=$1; shift; words=("$@"); set --; for script in "${words[@]:0:count}"; do . "$script"; done'
_SOURCE_THEN_RUN += '; exec "${words[@]:count}"'


class Activated:
    def __init__(self, environment: Environment, definition: Definition, shop: Shop, bundle: Path | None) -> None:
        self._environment = environment
        self._definition = definition
        self._private = shop.private
        self._pip_args = [] if bundle else definition["pip_args"]
        folder = str(environment.folder)
        self._env = {name: value for name, value in shop.env.items() if name not in ("PYTHONHOME", "VIRTUAL_ENV")}
        self._env["CONDA_PREFIX" if definition["kind"] == "conda" else "VIRTUAL_ENV"] = folder
        # conda's Python would otherwise count what ~/.local holds as installed.
        self._env.update(PATH=f"{folder}/bin:{shop.env.get('PATH', os.defpath)}", PYTHONNOUSERSITE="1")
        if bundle:
            self._env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=(bundle / "wheels").as_uri())

    def perform(self, step: Step, pins: Versions, is_strict: bool) -> None:
        folder = self._environment.checkouts / step["checkout"] if step["checkout"] else Path.home()
        what = shlex.join(step["argv"]) + (f", in {step['checkout']}," if step["checkout"] else "")
        command = pinning.index_command(step["argv"])
        if not command:
            env = dict(step["env"])
            if pins and is_strict and "--no-index" not in step["argv"]:
                theirs = env.get("PIP_CONSTRAINT") or self._env.get("PIP_CONSTRAINT", "")
                env["PIP_CONSTRAINT"] = f"{theirs} {pinning.write_pins(pins, self._private).as_uri()}".strip()
            return self._run(step["argv"], env, folder, what)
        # Python compiles a module when it is first imported, and most of torch never is. Without --use-pep517, an
        # older pip builds with whatever tools it finds, and a new venv has none.
        usual = [] if step["checkout"] else ["--no-compile", "--use-pep517"]

        arguments = [str(self._private / word) if word in self._definition["files"] else word for word in command[1:]]

        def attempt(constraint: list[str]) -> None:
            self.pip([command[0], *usual, *self._pip_args, *constraint, *arguments], step["env"], folder, what)

        # As an option and not a variable, so that the versions do not also bind pip's own build environments.
        return pinning.holding(attempt, pins if is_strict else {}, {} if is_strict else pins, self._private)

    def install(self, *arguments: str) -> None:
        self.pip(["install", "--no-compile", *self._pip_args, *arguments], {})

    def pip(self, arguments: list[str], env: dict[str, str], folder: Path | None = None, what: str = "") -> None:
        argv = [str(self._environment.python), "-m", "pip", *arguments]
        self._run(argv, env, folder or Path.home(), what or f"pip {arguments[0]}")

    def python(self, program: str) -> None:
        self._run([str(self._environment.python), "-IB", "-c", program], self._definition["env"], Path.home(), "Python")

    def _run(self, argv: list[str], env: dict[str, str], folder: Path, what: str) -> None:
        scripts = sorted(map(str, self._environment.folder.glob("etc/conda/activate.d/*.sh")))
        for script in map(Path, self._definition["source"]):
            if not (path := Path.home() / script.expanduser()).is_file():
                raise Problem(f"there is no script {path}, which 'source' names.")
            scripts.append(str(path))
        if scripts:
            argv = ["bash", "-c", _SOURCE_THEN_RUN, "bash", str(len(scripts)), *scripts, *argv]
        try:
            run(argv, {**self._env, **env}, folder, what)
        except FileNotFoundError:
            raise Problem(f"{what} cannot start: there is no program {argv[0]}.") from None
