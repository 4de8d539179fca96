"""Finding out what state each environment is in, and which GPUs decide its build of torch. It writes nothing."""

from __future__ import annotations

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from clusterctl.node.deadlines import TimedOut, run_within
from clusterctl.node.environments.installed import Environment, find_conda, name_and_version
from clusterctl.node.environments.model import (
    TORCH_RELEASE,
    TORCH_REQUIREMENT,
    Definition,
    Gpus,
    Lock,
    NodeConfig,
    Platform,
    Status,
)
from clusterctl.node.modules.packages.requirements import is_plainly_met
from clusterctl.node.refusal import Refusal, problem_of

_PRINT_VERSION = "import sys; print('%d.%d.%d' % sys.version_info[:3])"


def inspect(
    root: str, config: NodeConfig, family: str, variables: dict[str, str] | None = None
) -> tuple[dict[str, Status], list[str]]:
    """Also gives the system's packages that are missing. `variables` are the task's, which the install gets too."""
    definitions, env = config["definitions"], {**os.environ, **(variables or {})}
    statuses = {name: _status(Environment(root, name), each, config, env) for name, each in definitions.items()}
    wanted = [name for each in definitions.values() for name in each["system_packages"].get(family, [])]
    missing = [name for name in dict.fromkeys(wanted) if not _is_installed(name, family)]
    clones = any(each["checkouts"] and not statuses[name]["is_ready"] for name, each in definitions.items())
    if clones and not config["through_controller"] and not shutil.which("git", path=env.get("PATH")):
        missing.append("git")
    return statuses, missing


def _is_installed(package: str, family: str) -> bool:
    if family == "RedHat":
        return subprocess.run(["rpm", "-q", "--whatprovides", package], capture_output=True).returncode == 0
    name = package.partition("=")[0]
    return b"ok installed" in subprocess.run(["dpkg-query", "-W", "-f=${Status}", name], capture_output=True).stdout


def _status(environment: Environment, definition: Definition, config: NodeConfig, env: dict[str, str]) -> Status:
    glibc = os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in os.confstr_names else None
    platform = Platform(machine=os.uname().machine, glibc=(glibc or "").rpartition(" ")[2], python="")
    status = Status(
        platform=platform, lock=None, versions={}, conda=[], is_ready=False, has_lock_file=False, needs_conda=False,
        problem="",
    )  # fmt: skip
    try:
        _fill_in(status, environment, definition, env)
        if definition["kind"] == "conda":
            named = config["access"]["conda"]
            status["needs_conda"] = not find_conda(named, env)
            if named and status["needs_conda"] and not status["is_ready"]:
                raise Refusal(f"there is no program {named}, which clusterctl_conda names")
    except (Refusal, OSError) as error:
        status["problem"] = problem_of(error)
    return status


def _fill_in(status: Status, environment: Environment, definition: Definition, env: dict[str, str]) -> None:
    platform = status["platform"]
    kind = "" if environment.unfinished.exists() else environment.kind()
    again = f"Delete {environment.folder} to have it made again."
    if kind and kind != definition["kind"]:
        raise Refusal(f"it is a {kind} environment, and is defined as {definition['kind']}. {again}")
    if kind and not environment.python.exists():
        raise Refusal(f"its Python is gone. {again}")
    lock = environment.read_lock() if kind else None
    if lock and lock["platform"]["machine"] != platform["machine"]:
        raise Refusal(f"it was made for {lock['platform']['machine']}. Nodes that share a home must be alike.")
    if definition["kind"] == "venv":
        python = str(environment.python) if kind else definition["python"]
        platform["python"] = lock["platform"]["python"] if lock else _python_version(python, env)
        _check_torch(definition, python, platform["python"])
    if not kind:
        return
    status["has_lock_file"] = lock is not None
    status["versions"] = environment.versions()
    status["conda"] = environment.conda_packages(lock["conda"] if lock else [])
    status["lock"] = lock = lock or _implied_lock(environment, definition, status)
    has_checkouts = all((environment.checkouts / each["name"]).is_dir() for each in definition["checkouts"])
    status["is_ready"] = lock["fingerprint"] == definition["fingerprint"] and has_checkouts


def _python_version(python: str, env: dict[str, str]) -> str:
    argv = [os.path.expanduser(python), "-c", _PRINT_VERSION]
    try:
        done = subprocess.run(argv, env=env, capture_output=True, text=True)
    except OSError as error:
        fix = "Install it, name another, or use kind: conda."
        raise Refusal(f"cannot run its interpreter {python}: {error.strerror}. {fix}") from None
    if not re.fullmatch(r"3\.\d+\.\d+", version := done.stdout.strip()):
        raise Refusal(f"{python} is not a Python 3 that works. {json.dumps(done.stderr.strip()[-200:])}")
    return version


def _check_torch(definition: Definition, python: str, version: str) -> None:
    is_wanted = any(each.partition("+")[0] == TORCH_REQUIREMENT for each in definition["packages"])
    if is_wanted and int(version.split(".")[1]) < 10:
        problem = f"{python} is Python {version.rpartition('.')[0]}, and torch {TORCH_RELEASE} needs 3.10 or later."
        fix = "Install a newer one and name it with clusterctl_python, or choose an older torch"
        raise Refusal(f"{problem} {fix} with clusterctl_packages.")


def _implied_lock(environment: Environment, definition: Definition, status: Status) -> Lock:
    """For an environment that was made without a lock. It counts as the oldest."""
    steps, packages = definition["steps"], definition["packages"]
    is_plain = [step["argv"][2:] for step in steps] == [packages] and not definition["checkouts"]
    is_done = is_plain and definition["kind"] == "venv" and _has_packages(environment, packages)
    return Lock(
        fingerprint=definition["fingerprint"] if is_done else "",
        resolved="",
        platform=status["platform"],
        conda_specs=[],
        conda=status["conda"],
        after_step={steps[0]["key"]: status["versions"]} if is_done else {},
        versions=status["versions"],
        built_here=[],
    )


def _has_packages(environment: Environment, packages: list[str]) -> bool:
    present = environment.all_versions()
    if all(is_plainly_met(each, present) for each in packages):
        return True
    if any("://" in each or Path(each).is_absolute() for each in packages):
        return False  # pip would fetch or build it.
    pip = [str(environment.python), "-B", "-m", "pip", "--isolated", "install", "--dry-run", "--no-index"]
    done = subprocess.run([*pip, "--no-cache-dir", *packages], capture_output=True)
    return done.returncode == 0 and b"Would install" not in done.stdout


def inspect_gpus(root: str) -> Gpus:
    installed = Path(root).expanduser().glob("envs/*/lib/python3*/site-packages/torch-*.dist-info")
    driver, capabilities = _nvidia()
    return Gpus(
        machine=os.uname().machine,
        driver=driver,
        capabilities=capabilities,
        cuda=_cuda_version() if driver else "",
        torch={path.parents[3].name: name_and_version(path)[1] for path in installed},
    )


def _nvidia() -> tuple[str, list[str]]:
    """Nothing, without a driver that works. One before 510 cannot tell the compute capability."""
    for fields in ("driver_version,compute_cap", "driver_version"):
        argv = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            table = run_within(argv, 60).out
        except (OSError, TimedOut):
            break
        if rows := re.findall(r"(?m)^(\d+\.[\d.]+)(?:, (\d+\.\d+))?", table):
            return rows[0][0], sorted({capability for _, capability in rows if capability})
    return "", []


def _cuda_version() -> str:
    """The newest that the driver supports."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return ""
    return f"{version.value // 1000}.{version.value % 1000 // 10}" if version.value else ""
