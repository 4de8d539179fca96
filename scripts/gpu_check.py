"""Tries clusterctl on this machine's GPUs, with no sshd, and writes the verdicts and all output to one file."""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[1]
WHEELS, LIBRARIES = CHECKOUT / "dist/wheels", CHECKOUT / f"dist/libraries-{sys.implementation.cache_tag}"
DEPENDENCIES = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
# Each built-in trainer, with the package that it needs.
TRAINERS = {"ddp": "torch", "fsdp": "torch", "pretrain-gpt": "deepspeed", "pretrain-gpt-megatron-core": "megatron"}
# Beside these, the report has the answer to every question that clusterctl itself asks of these programs.
VENDOR_CALLS = {"nvidia-smi": ["", "-q", "topo -m"], "amd-smi": ["static"], "rocm-smi": ["-a"], "dcgmi": []}
TOTAL_SECONDS, COMMAND_SECONDS, CLEAN_UP_SECONDS = 510, 150, 30
ABOUT_TORCH = f"""
import importlib.util, json, sys, torch
print(json.dumps({{
    "python": sys.version, "torch": torch.__version__, "cuda": torch.version.cuda, "hip": torch.version.hip,
    "gpus": [torch.cuda.get_device_name(each) for each in range(torch.cuda.device_count() * torch.cuda.is_available())],
    "packages": [each for each in {sorted(set(TRAINERS.values()))} if importlib.util.find_spec(each)],
}}))
"""


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


class Machine:
    """Runs commands in a home of their own, so that the user's runs and settings are left alone, and records them."""

    def __init__(self, home: Path) -> None:
        self.home, self.transcript = home, list[str]()
        self.deadline = time.monotonic() + TOTAL_SECONDS
        self._answered: set[str] = set()
        self._vendor_programs = {name: path for name in VENDOR_CALLS if (path := shutil.which(name))}
        self._calls = home / "vendor-calls"
        self._calls.write_text(
            "".join(f"{name} {each}\n" for name in self._vendor_programs for each in VENDOR_CALLS[name])
        )
        (home / "bin").mkdir()
        for name, path in self._vendor_programs.items():
            noting = f'echo {name} "$@" >>{shlex.quote(str(self._calls))}'
            (home / "bin" / name).write_text(f'#!/bin/sh\n{noting}\nexec {shlex.quote(path)} "$@"\n')
            (home / "bin" / name).chmod(0o755)
        (home / "inventory.yaml").write_text("nodes: [{name: here, local: true}]\n")
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "CLUSTERCTL_"))}
        self._env |= {"HOME": str(home), "TMPDIR": str(home), "PYTHONUSERBASE": site.getuserbase()}
        self._env["PATH"] = f"{home}/bin{os.pathsep}{os.environ.get('PATH', os.defpath)}"

    def run(self, *argv: str, shown_as: str | None = None) -> subprocess.CompletedProcess[str]:
        title, seconds = shown_as or shlex.join(argv), min(COMMAND_SECONDS, self.deadline - time.monotonic())
        if seconds <= 0:
            raise Failed("the time is up")
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
        try:
            done = subprocess.run(argv, cwd=self.home, env=self._env, timeout=seconds, **streams)
        except (OSError, subprocess.TimeoutExpired) as error:
            reason = error.strerror if isinstance(error, OSError) else f"no end within {seconds:.0f} s"
            self.transcript.append(f"$ {title}\n[{reason}]")
            raise Failed(f"{title}: {reason}") from None
        self.transcript.append(f"$ {title}\n{done.stdout}{done.stderr}[exit status {done.returncode}]")
        return done

    def clusterctl(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        # Not through PYTHONPATH, which the ranks would inherit.
        start = f"import sys; sys.path[:0] = {[str(CHECKOUT), str(LIBRARIES)]}; import clusterctl.__main__"
        return self.run(sys.executable, "-c", start, *arguments, shown_as=shlex.join(["clusterctl", *arguments]))

    def json(self, *arguments: str) -> Any:
        if not (done := self.clusterctl(*arguments, "--json")).stdout:
            raise Failed(" ".join(done.stderr.split())[-300:])
        return json.loads(done.stdout)

    def record_vendor_output(self) -> None:
        for call in dict.fromkeys(self._calls.read_text().splitlines()):
            name, *arguments = call.split()
            if call not in self._answered and "diag" not in arguments:  # That one takes minutes, and doctor shows it.
                self._answered.add(call)
                self.run(self._vendor_programs[name], *arguments)


class Checks:
    """Each returns what it found, or raises Failed or Skipped."""

    def __init__(self, machine: Machine, python: str, use_cpu: bool) -> None:
        self._machine, self._python, self._use_cpu = machine, python, use_cpu
        self._device = "cpu" if use_cpu else "cuda"
        self._torch: dict[str, Any] = {}
        self._live: str | None = None

    def _job(self, name: str, **variables: int) -> str:
        job = {"extends": name, "python": self._python, "vars": {"use_cpu": self._use_cpu, **variables}}
        job |= {"procs_per_node": 2} if self._use_cpu else {}
        (self._machine.home / f"check-{name}.yaml").write_text(json.dumps(job))
        return f"check-{name}.yaml"

    def _output_of(self, name: str) -> str:
        self._live = self._machine.json("launch", self._job(name))["id"]
        try:
            run = self._machine.json("wait", self._live)
        finally:
            output = self._machine.clusterctl("logs", self._live, "--no-fold").stdout
        if run["state"] != "succeeded":
            raise Failed(f"the run {run['state']}: {(run['cause'] or {}).get('message')}")
        self._live = None
        return output

    def stop_live_run(self) -> None:
        if run := self._live:
            self._live = None
            self._machine.deadline = max(self._machine.deadline, time.monotonic() + CLEAN_UP_SECONDS)
            self._machine.clusterctl("stop", run, "--grace", "0")

    def gpus(self) -> str:
        done = self._machine.run(self._python, "-c", ABOUT_TORCH, shown_as=f"{self._python}, asked about torch")
        if done.returncode:
            raise Failed(f"{self._python} cannot import torch. Name one that can with --python")
        self._torch = torch = json.loads(done.stdout.splitlines()[-1])
        if self._use_cpu:
            raise Skipped("--use-cpu was given, so nothing below says anything about GPUs")
        if not torch["gpus"]:
            raise Failed(f"there is no GPU that torch {torch['torch']} can use")
        return f"torch {torch['torch']} has {len(torch['gpus'])}: {', '.join(dict.fromkeys(torch['gpus']))}"

    def doctor(self) -> str:
        findings = self._machine.json("doctor", self._job("hello"), "--deep")["findings"]
        if failures := [f"{each['check']}: {each['message']}" for each in findings if each["level"] == "fail"]:
            raise Failed("; ".join(failures))
        warned = sorted({each["check"] for each in findings if each["level"] == "warn"})
        return f"it warns of {', '.join(warned)}" if warned else "it finds nothing"

    def all_reduce(self) -> str:
        output = self._output_of("hello")
        ranks = 2 if self._use_cpu else len(self._torch["gpus"])
        devices = re.findall(rf"from rank \d+ of {ranks}, on .* \({self._device}", output)
        if len(devices) != ranks or output.count(f"to {ranks} is {ranks * (ranks + 1) // 2}\n") != ranks:
            raise Failed(f"not each of {ranks} ranks had the right sum on {self._device}")
        return f"over {'Gloo' if self._use_cpu else 'NCCL'}, with a world size of {ranks}"

    def trainer(self, name: str) -> str:
        if TRAINERS[name] not in self._torch["packages"]:
            raise Skipped(f"{self._python} has no {TRAINERS[name]}")
        output = self._output_of(name)
        losses = [float(each) for each in re.findall(r"step \d+/\d+  loss (\S+)", output)]
        if f", {self._device}, " not in output:
            raise Failed(f"it did not train on {self._device}")
        if not losses or not losses[-1] < losses[0] / 2:
            raise Failed(f"the loss did not halve: {losses[:1]} to {losses[-1:]}")
        return f"the loss fell from {losses[0]} to {losses[-1]}"

    def _await(self, what: str, found: Callable[[], Any]) -> Any:
        """Only the last try is recorded."""
        deadline, recorded = time.monotonic() + COMMAND_SECONDS, len(self._machine.transcript)
        while not (result := found()):
            if time.monotonic() > deadline or self._status()["ended"]:
                self._machine.clusterctl("logs", self._live or "", "--tail", "50")
                raise Failed(f"there was no {what}")
            del self._machine.transcript[recorded:]
            time.sleep(1)
        return result

    def _status(self) -> Any:
        return self._machine.json("status", self._live or "")

    def _start_long_run(self) -> str:
        self._live = run = self._machine.json("launch", self._job("ddp", steps=10**7, save_every=200, restarts=1))["id"]
        self._await("checkpoint", lambda: self._status()["checkpoint"])
        return str(run)

    def top_and_resume(self) -> str:
        """They share a run, since each start of torch takes a while."""
        run = self._start_long_run()
        top = self._machine.json("top")
        self._machine.clusterctl("top", "--once")
        self._machine.record_vendor_output()
        os.kill(_a_rank_of(run), signal.SIGKILL)

        def resumed() -> re.Match[str] | None:
            return re.search(r"resumed from step (\d+)\n.*loss \d", self._machine.clusterctl("logs", run).stdout, re.S)

        step = self._await("resume after a rank was killed", resumed)[1]
        if (cause := self._status()["history"][0])["kind"] != "signal":
            raise Failed(f"the run resumed, but blamed something else: {cause['message']}")
        busy = [each for each in top["nodes"]["here"]["devices"] if each["memory_used"]]
        if not self._use_cpu and len(busy) < len(self._torch["gpus"]):
            raise Failed(f"the run resumed, but top showed {len(busy)} GPUs in use: {top['nodes']['here']['problem']}")
        if not any(each["id"] == run and each["progress"] for each in top["runs"]):
            raise Failed("the run resumed, but top showed no progress")
        return f"top showed the run and {len(busy)} GPUs in use, and after a killed rank it resumed from step {step}"


def _a_rank_of(run: str) -> int:
    for path in Path("/proc").glob("[0-9]*"):
        try:
            variables, argv = ((path / name).read_bytes().split(b"\0") for name in ("environ", "cmdline"))
        except OSError:
            continue
        if {f"CLUSTERCTL_RUN={run}".encode(), b"RANK=0"} <= set(variables) and b"ddp.py" in argv[:3]:
            return int(path.name)
    raise Failed("rank 0 has no process")


def _pip(*arguments: str | Path) -> bool:
    return not subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments]).returncode


def provide_dependencies(machine: Machine) -> str:
    """Into a folder of the checkout, and only if this Python lacks them."""
    names = [re.split(r"[\[<>=]", each)[0] for each in DEPENDENCIES]
    if not all(any(distributions(name=name, path=[str(LIBRARIES), *sys.path])) for name in names):
        offline = ["--no-index", "--find-links", WHEELS] if WHEELS.is_dir() else []
        if not _pip("install", "--upgrade", "--target", LIBRARIES, *offline, *DEPENDENCIES):
            raise Failed("its dependencies could not be installed. With no network, bring them with --download")
    machine.run("sh", "-c", 'uname -srm; cat /etc/os-release; git -C "$0" describe --always --dirty', str(CHECKOUT))
    return machine.clusterctl("--version").stdout.strip()


def run_checks(machine: Machine, checks: Checks) -> list[tuple[str, str, str]]:
    verdicts = []

    def judge(name: str, check: Callable[[], str]) -> bool:
        began = time.monotonic()
        machine.transcript.append(f"== {name} ==")
        try:
            try:
                verdict, detail = "pass", check()
            finally:
                checks.stop_live_run()
        except Skipped as reason:
            verdict, detail = "skip", str(reason)
        except Failed as reason:
            verdict, detail = "FAIL", str(reason)
        verdicts.append((verdict, name, f"{detail} ({time.monotonic() - began:.0f} s)"))
        print(_row(verdicts[-1]), flush=True)
        return verdict != "FAIL"

    if judge("GPUs", checks.gpus) and judge("clusterctl", partial(provide_dependencies, machine)):
        judge("doctor", checks.doctor)
        judge("all-reduce", checks.all_reduce)
        judge("top, resume", checks.top_and_resume)
        for name in TRAINERS:
            judge(name, partial(checks.trainer, name))
    machine.deadline = time.monotonic() + CLEAN_UP_SECONDS
    try:
        machine.record_vendor_output()
    except Failed as reason:
        verdicts.append(("FAIL", "vendor output", str(reason)))
    return verdicts


def _row(verdict: tuple[str, str, str]) -> str:
    return "{}  {:<26}  {}".format(*verdict)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("--python", default="python3", help="the interpreter that has torch (default: python3)")
    parser.add_argument("--output", type=Path, default=Path("gpu-check.txt"), help="default: gpu-check.txt")
    parser.add_argument("--use-cpu", action="store_true", help="try the checks themselves, on CPUs")
    parser.add_argument(
        "--download",
        nargs=argparse.REMAINDER,
        help="only fetch the dependencies into dist/wheels, for a machine with no network; pip's options follow",
    )
    options = parser.parse_args()
    if options.download is not None:
        sys.exit(not _pip("download", "--only-binary=:all:", "--dest", WHEELS, *options.download, *DEPENDENCIES))
    python = os.path.abspath(found) if (found := shutil.which(options.python)) else options.python
    try:
        report = options.output.open("w")
    except OSError as error:
        parser.error(f"cannot write {options.output}: {error.strerror}. Name another file with --output")
    with report, tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as home:
        machine = Machine(Path(home))
        verdicts = run_checks(machine, Checks(machine, python, options.use_cpu))
        print("\n".join(map(_row, verdicts)), *machine.transcript, sep="\n\n", file=report)
    print(f"The report is {options.output}. It has this machine's name and its GPUs' serial numbers.")
    sys.exit(any(verdict == "FAIL" for verdict, _, _ in verdicts))


if __name__ == "__main__":
    main()
