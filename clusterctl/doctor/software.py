"""Judging what a job's Python reported on each node. Nothing here does I/O."""

from collections.abc import Iterator, Mapping

from clusterctl.doctor.findings import CheckResult, Verdict, answers, fail, fail_if, judge_probe, ok, outliers, warn
from clusterctl.node.doctor.job_probes import PythonReport
from clusterctl.node.doctor.probe_runner import Facts

_SAME_EVERYWHERE = "Install one version on all nodes. 'clusterctl bootstrap' does so for its environments."
# They speak to their own kind on other nodes.
_VITAL = ("torch", "deepspeed", "torch-npu", "accelerate", "colossalai", "mpi4py")
_TOOLS = ("pip", "setuptools", "wheel")
_SHOWN_PACKAGES = 5


def check(facts: Mapping[str, Facts], devices: Mapping[str, int], has_steps: bool) -> Iterator[CheckResult]:
    """`devices` is how many the job should find on each node."""
    yield from judge_probe("program", "program", facts, lambda _, lacking: _program(lacking, has_steps))
    yield from judge_probe("imports", "python_report", facts, lambda _, report: _imports(report, has_steps))
    with_devices = {node: known for node, known in facts.items() if devices[node]}
    yield from judge_probe("devices", "python_report", with_devices, lambda node, each: _devices(each, devices[node]))
    reports: dict[str, PythonReport] = answers("python_report", facts)
    yield from _versions(reports)
    yield from _packages(reports)


def _program(lacking: list[tuple[str, str, bool]], has_steps: bool) -> Iterator[Verdict]:
    yield from (fail_if(not (has_steps and may_come), problem, fix) for problem, fix, may_come in lacking)
    yield ok("the interpreter, launcher and script are there")


def _imports(report: PythonReport, has_steps: bool) -> Iterator[Verdict]:
    for module, error in report.get("failed_imports", {}).items():
        may_come = (has_steps or report["bends_path"]) and error.startswith("ModuleNotFoundError")
        yield fail_if(not may_come, f"import {module}: {error}", f"Install or mend it for {report['executable']}.")
    if (trying := report.get("trying")) and trying != "devices":
        yield fail(f"{trying}: {report['ending']}", f"Try it there with {report['executable']}.")
    yield ok(f"{', '.join(report['modules'][:8]) or 'nothing'}{', ...' * bool(report['modules'][8:])} can be imported")


def _devices(report: PythonReport, wanted: int) -> Iterator[Verdict]:
    fix = "Check that torch is a build for these devices and this driver, and the checks of the driver above."
    if problem := report.get("device_problem") or (report.get("trying") == "devices" and report["ending"]):
        yield fail(f"torch cannot start the devices: {problem}", fix)
    elif "devices" not in report:
        yield Verdict("warn", "not checked: torch could not be imported", "Start the devices there by hand.", False)
    elif report["devices"] < wanted:
        yield fail(f"torch finds {report['devices']} of {wanted} devices", "Look for a variable that hides some.")
    else:
        yield ok(f"torch computes on {report['devices']}")


def _versions(reports: Mapping[str, PythonReport]) -> Iterator[CheckResult]:
    pythons = {node: each["python"] for node, each in reports.items()}
    minors = outliers({node: version.rpartition(".")[0] for node, version in pythons.items()})
    for node, others in outliers(pythons).items():
        message = f"Python is {pythons[node]}, against {others}"
        yield "versions", node, fail_if(node in minors, message, _SAME_EVERYWHERE)
    nccl = {node: each["nccl"] for node, each in reports.items() if "nccl" in each}
    for node, others in outliers(nccl).items():
        yield "versions", node, fail(f"NCCL is {nccl[node]}, against {others}", _SAME_EVERYWHERE)
    for node, each in reports.items():
        known = {"Python": each["python"], "torch": each["packages"].get("torch"), "NCCL": each.get("nccl")}
        yield "versions", node, ok(", ".join(f"{name} {version}" for name, version in known.items() if version))


def _packages(reports: Mapping[str, PythonReport]) -> Iterator[CheckResult]:
    imported = {
        module.partition(".")[0].lower().replace("_", "-") for each in reports.values() for module in each["modules"]
    }
    minor: dict[str, list[str]] = {}
    for package in sorted({name for each in reports.values() for name in each["packages"]} - {*_TOOLS}):
        versions = {node: each["packages"].get(package, "missing") for node, each in reports.items()}
        for node, others in outliers(versions).items():
            difference = f"{package} is {versions[node]}, against {others}"
            if package in imported or (package in _VITAL and "missing" not in versions.values()):
                yield "packages", node, fail(difference, _SAME_EVERYWHERE)
            else:
                minor.setdefault(node, []).append(difference)
    for node, differences in minor.items():
        more = f"; and {len(differences) - _SHOWN_PACKAGES} more" if differences[_SHOWN_PACKAGES:] else ""
        yield "packages", node, warn("; ".join(differences[:_SHOWN_PACKAGES]) + more, _SAME_EVERYWHERE)
    if len(reports) > 1:
        yield from (("packages", node, ok("are the same as on the other nodes")) for node in reports)
