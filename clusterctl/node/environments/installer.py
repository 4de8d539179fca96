"""Installing one environment. The lock is written after each step, so the next run goes on from there."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections import ChainMap
from dataclasses import dataclass
from pathlib import Path

from clusterctl.node.environments import checkouts, conda, constraints, requirement_files
from clusterctl.node.environments.activated import Activated
from clusterctl.node.environments.installed import Environment, find_conda
from clusterctl.node.environments.model import Bundle, Checkout, Definition, InstallPlan, Lock, NodeConfig, Step
from clusterctl.node.environments.runner import ProgramFailed, Runner, locked_folder, open_runner
from clusterctl.node.modules.packages.requirements import project_of
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.refusal import Refusal, problem_of

_OLDEST_PIP = (22, 2)


def install(
    task: Task, root: str, name: str, config: NodeConfig, plan: InstallPlan, bundle: Bundle | None, only_resolve: bool
) -> Result:
    """With `only_resolve` it stops before the builds, and other nodes can follow the lock that it gives."""
    environment, definition = Environment(root, name), config["definitions"][name]
    scratch = environment.folder.parent / ".work" / name
    try:
        with locked_folder(task, scratch), open_runner(task, config["access"]) as runner:
            if bundle and bundle["problem"]:
                raise Refusal(f"the controller could not fetch it: {bundle['problem']}")
            shutil.rmtree(scratch / "conda", ignore_errors=True)
            try:
                lock = _Installer(environment, definition, plan, bundle, runner, scratch).install(only_resolve)
            finally:
                shutil.rmtree(scratch / "conda", ignore_errors=True)
            shutil.rmtree(scratch / "sent", ignore_errors=True)
    except (Refusal, OSError) as error:
        raise Failed(f"{name}: {problem_of(error)}", **getattr(error, "values", {})) from None
    return {"changed": True, "lock": lock if only_resolve else None}


@dataclass
class _Installer:
    environment: Environment
    definition: Definition
    plan: InstallPlan
    bundle: Bundle | None
    runner: Runner
    scratch: Path

    def __post_init__(self) -> None:
        self._sent = self.scratch / "sent" if self.bundle else None
        self._activated = Activated(self.environment, self.definition, self.runner, self._sent)
        self._lock = self._begin()

    def install(self, only_resolve: bool) -> Lock:
        definition, lock = self.definition, self._lock
        requirement_files.write(definition["files"], self.runner.private)
        self._make_conda() if definition["kind"] == "conda" else self._make_venv()
        for step in (each for each in definition["steps"] if not each["checkout"]):
            if "--no-build-isolation" in step["argv"]:
                if only_resolve:  # Builds are slow, so all nodes do them at once.
                    break
                self._drop_stale_builds(step)
            self._perform(step)
        if only_resolve:
            return lock
        for checkout in definition["checkouts"]:
            self._check_out(checkout)
        now = self.environment.versions()
        if wrong := [f"{name}=={wanted}" for name, wanted in self.plan["repairs"].items() if now.get(name) != wanted]:
            self._activated.install("--no-deps", *wrong)
        lock["fingerprint"] = definition["fingerprint"]
        lock["versions"] = {k: v for k, v in self.environment.versions().items() if k not in lock["built_here"]}
        self.environment.write_lock(lock)
        self.environment.unfinished.unlink(missing_ok=True)
        return lock

    def _begin(self) -> Lock:
        environment, plan = self.environment, self.plan
        lock = environment.read_lock()
        keys = [step["key"] for step in self.definition["steps"]]
        # Only an environment that was never finished is thrown away: the user may have added to a finished one.
        if environment.unfinished.exists() and not self._can_go_on(lock, keys):
            lock = None
            if environment.folder.exists():
                shutil.rmtree(environment.folder)
        if not environment.folder.exists():
            environment.unfinished.write_text("While this is here, launches ignore it and bootstrap may replace it.\n")
        done = lock["after_step"] if lock and plan["redo"] != "all" else {}
        if plan["redo"]:
            keys = [step["key"] for step in self.definition["steps"] if step["checkout"]]
        return Lock(
            fingerprint="",
            resolved=plan["resolved"],
            platform=plan["platform"],
            conda_specs=self.definition["conda_specs"],
            conda=lock["conda"] if lock else [],
            after_step={key: done[key] for key in keys if key in done},
            versions=lock["versions"] if lock else {},
            built_here=lock["built_here"] if lock else [],
        )

    def _can_go_on(self, lock: Lock | None, keys: list[str]) -> bool:
        """Whether its first install was completed, and with the versions that are wanted now."""
        if not lock or not keys or keys[0] not in lock["after_step"] or lock["platform"] != self.plan["platform"]:
            return False
        wanted = ChainMap(*constraints.pins_for(self.definition["steps"][0], self.plan))
        return all(wanted.get(name, version) == version for name, version in lock["after_step"][keys[0]].items())

    def _make_venv(self) -> None:
        environment = self.environment
        if not (environment.folder / "bin/pip").exists():
            python = os.path.expanduser(self.definition["python"])
            argv = [python, "-m", "venv", *(["--without-pip"] if self._sent else []), str(environment.folder)]
            try:
                self.runner.run(argv, f"{python} -m venv")
            except ProgramFailed as failure:
                if "ensurepip" in failure.output:
                    failure.problem += "\nInstall python3-venv, or set clusterctl_wheels_from=controller."
                raise
            if self._sent:
                wheel = str(max((self._sent / "pip").glob("pip-*.whl")))
                argv = [str(environment.python), f"{wheel}/pip", "install", "--no-index", "--no-compile", wheel]
                self.runner.run(argv, "The install of pip")
        version = environment.all_versions().get("pip", "0.0")
        if not self._sent and tuple(int(part) for part in version.split(".")[:2] if part.isdigit()) < _OLDEST_PIP:
            self._activated.install("pip>={}.{}".format(*_OLDEST_PIP))

    def _make_conda(self) -> None:
        definition, plan, runner = self.definition, self.plan, self.runner
        access, scratch = runner.access, self.scratch / "conda"
        program = find_conda(access["conda"], runner.env)
        if not program and self._sent:
            (self._sent / "micromamba").chmod(0o755)
            program = str(self._sent / "micromamba")
        subdir = conda.subdir(plan["platform"]["machine"])
        program = program or conda.fetch_micromamba(subdir, self.scratch.with_name(".micromamba"), runner)
        if self.bundle and self._sent:
            packages = self.bundle["conda"]
            urls = {each["name"]: conda.in_bundle(each, self._sent).as_uri() for each in packages}
        else:
            packages = conda.locked(definition, plan) or conda.solve(program, definition, plan, runner, scratch)
            urls = {each["name"]: conda.address(each, definition, access) for each in packages}
        conda.install(program, self.environment, urls, packages, runner.with_env(definition["env"]), scratch)
        self._lock["conda"] = packages

    def _perform(self, step: Step) -> None:
        if step["key"] in self._lock["after_step"]:
            return
        folder, before = self.environment.checkouts / step["checkout"], self.environment.versions()
        with checkouts.building_in(folder) if step["checkout"] else contextlib.nullcontext():
            self._activated.perform(step, *constraints.pins_for(step, self.plan))
        self._lock["after_step"][step["key"]] = after = self.environment.versions()
        if not constraints.index_command(step["argv"]):
            self._lock["built_here"] = sorted({*self._lock["built_here"], *(after.keys() - before.keys())})
        self.environment.write_lock(self._lock)

    def _drop_stale_builds(self, step: Step) -> None:
        """pip would keep what was compiled against the torch that has just been replaced."""
        before, now = self._lock["versions"], self.environment.versions()
        built = [name for name in map(project_of, step["argv"][2:]) if name in now]
        is_stale = any(now.get(name, version) != version for name, version in before.items() if name not in built)
        if built and is_stale and step["key"] not in self._lock["after_step"]:
            self._activated.pip(["uninstall", "--yes", *built], {})

    def _check_out(self, checkout: Checkout) -> None:
        def make_fresh(folder: Path) -> None:
            # Should this run end once the new copy is in place, the next must still build it.
            for step in steps:
                done.pop(step["key"], None)
            self.environment.write_lock(self._lock)
            if self._sent:
                checkouts.unpack(self._sent / "checkouts" / f"{checkout['name']}.tar", folder)
            else:
                checkouts.clone(checkout, folder, self.runner)

        steps = [step for step in self.definition["steps"] if step["checkout"] == checkout["name"]]
        done = self._lock["after_step"]
        starts_over = bool(steps) and steps[0]["key"] not in done
        checkouts.provide(checkout, self.environment.checkouts / checkout["name"], starts_over, make_fresh)
        for step in steps:
            self._perform(step)
