"""Bringing a run's outputs to the controller."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet, NodesFailed, Results
from clusterctl.node.run.workdir import outputs
from clusterctl.node.run.workdir.outputs import NodeOutputs, Output
from clusterctl.runs.status.view import RunState, RunStatus
from clusterctl.service.core import Service
from clusterctl.service.runs import find_run
from clusterctl.transfer.ends import TransferListener
from clusterctl.transfer.pull import pull
from clusterctl.transfer.push import Request


@dataclass
class Choice:
    """What to fetch, by node."""

    wanted: dict[str, list[Output]] = field(default_factory=lambda: defaultdict(list))
    errors: dict[str, NodeError] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def choose(holdings: Mapping[str, NodeOutputs]) -> Choice:
    """`holdings` is in rank order. Each output comes from every node that has made a part of it."""
    choice = Choice()
    alike: dict[str, dict[str, Output]] = defaultdict(dict)
    for name, holding in holdings.items():
        for output in holding["outputs"]:
            alike[posixpath.basename(output["location"])][name] = output
    for title, everywhere in alike.items():
        asked = {name: output for name, output in everywhere.items() if holdings[name]["is_wanted"]}
        sources = asked
        if all(holdings[name]["where"] == "any" for name in asked):
            parts = {name: output for name, output in asked.items() if output["made"] or output["problem"]}
            rest = [name for name, output in asked.items() if output["exists"]] or asked.keys() & list(holdings)[:1]
            sources = parts or {name: asked[name] for name in list(rest)[:1]}
        for name, output in sources.items():
            if not output["exists"]:
                choice.errors[name] = NodeError(f"{output['location']} does not exist", "Check 'outputs' in the job.")
                continue
            choice.wanted[name].append(output)
            if output["problem"]:
                choice.errors[name] = NodeError(output["problem"], "The rest was fetched.")
            elif not output["made"]:
                choice.warnings.append(f"{name}: the job wrote nothing to {output['location']}")
        names = {path for output in asked.values() for path in output["made"]}
        if asked and (others := [name for name, output in everywhere.items() if set(output["made"]) - names]):
            choice.warnings.append(
                f"{nodeset.fold(others)}: {title} has other files there, which 'where: first' leaves. 'pull' gets them."
            )
    return choice


async def survey(fleet: Fleet, run: RunStatus) -> Results[NodeOutputs]:
    """Of the workers that answer."""

    async def ask(name: str) -> NodeOutputs:
        return await (await fleet.session(run.hosts[name])).call(outputs.survey, run.record_on(name))

    return await fleet.each_named([name for name in run.workers if name in run.node_views], ask)


def unfetched(run: RunStatus, holdings: Mapping[str, NodeOutputs]) -> list[str]:
    """The names of the outputs that have no copy anywhere but in the run's working directory."""
    at_risk = (
        posixpath.basename(output["location"])
        for holding in holdings.values()
        if holding["is_wanted"] and not (holding["is_uploaded"] and run.state == RunState.SUCCEEDED)
        for output in holding["outputs"]
        if output["made"] and output["is_in_workdir"] and not output["is_fetched"]
    )
    return list(dict.fromkeys(at_risk))


def _set_earlier_aside(run: RunStatus, folder: Path) -> Path | None:
    """A result that was fetched before the run trained on is neither replaced by the next, nor mixed with it."""
    succeeded = [past["attempt"] for past in run.history if past["kind"] == "succeeded"]
    if not succeeded or not folder.is_dir() or folder.stat().st_mtime > run.spec["launched"]:
        return None
    aside = folder.with_name(f"{folder.name}.attempt-{succeeded[-1]}")
    return None if aside.exists() else folder.rename(aside)


async def fetch(service: Service, wanted: str | None, folder: Path | None, watcher: TransferListener) -> list[str]:
    run = await find_run(service, wanted)
    if not run.unreachable and not any(each["outputs"] for each in run.node_views.values()):
        fix = "List them under 'outputs' in the job. 'clusterctl pull' brings back any file."
        raise ClusterctlError(f"the job of {run.id} names no outputs", fix)
    if run.state != RunState.SUCCEEDED:
        service.warn(f"{run.id} has not succeeded (it is {run.state}), so its outputs may be unfinished")
    return await gather(service, run, folder, watcher)


async def gather(service: Service, run: RunStatus, to: Path | None, watcher: TransferListener) -> list[str]:
    """Gives their paths here. Each keeps its name, under a folder for its node. One on shared storage comes once."""
    fleet, folder = service.fleet, to or Path("outputs", run.id)
    if not to and (aside := _set_earlier_aside(run, folder)):
        service.say(f"The result that was fetched before the run trained on is now in {aside}.")
    found = await survey(fleet, run)
    choice = choose(found.values)
    errors = _silent_workers(run, found) | found.errors | choice.errors
    paths = []
    holders: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for name, wanted in choice.wanted.items():
        for output in filter(lambda each: each["identity"], wanted):
            # Where the job says 'every', each node has a folder here, even for what they share.
            own = name if found.values[name]["where"] == "every" and not run.hosts[name].via else ""
            holders[output["location"], output["identity"], own].append(name)
    for (location, destination), groups in _pulls(run, folder, holders).items():
        nodes = [run.hosts[names[0]].via or run.hosts[names[0]] for names in groups]
        report = await pull(fleet, nodes, Request(location, str(destination), []), watcher)
        paths += [receipt.path for receipt in report.receipts.values()]
        choice.warnings += report.warnings
        for node, names in zip(nodes, groups, strict=True):
            errors |= dict.fromkeys(names, report.errors[node.name]) if node.name in report.errors else {}

    async def note(name: str) -> None:
        signatures = {output["location"]: output["signature"] for output in choice.wanted[name]}
        await (await fleet.session(run.hosts[name])).call(outputs.note_fetched, run.record_on(name), signatures)

    errors |= (await fleet.each_named([name for name in choice.wanted if name not in errors], note)).errors
    for warning in choice.warnings:
        service.warn(warning)
    if errors:
        raise NodesFailed(errors)
    return paths


def _silent_workers(run: RunStatus, found: Results[NodeOutputs]) -> dict[str, NodeError]:
    """Those that may have a part."""
    only_first = any(holding["where"] == "first" for holding in found.values.values())
    lost = NodeError("no longer has the run's record, so its part of the outputs cannot be fetched")
    workers = run.workers[:1] if only_first else run.workers
    return {name: run.unreachable.get(name, lost) for name in workers if name not in run.node_views}


def _pulls(
    run: RunStatus, folder: Path, holders: Mapping[tuple[str, str, str], list[str]]
) -> dict[tuple[str, Path], list[list[str]]]:
    """Slurm's nodes all arrive under the login node's name, so namesakes from there get a folder more."""
    pulls: dict[tuple[str, Path], list[list[str]]] = defaultdict(list)
    taken = set()
    for (location, *_), names in holders.items():
        landing = (run.hosts[names[0]].via or run.hosts[names[0]]).name, posixpath.basename(location)
        pulls[location, folder / names[0] if landing in taken else folder].append(names)
        taken.add(landing)
    return pulls
