"""What becomes of a run's files when it is restarted, or when a new run starts from them."""

import secrets
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from clusterctl import nodeset
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.workdir import inherited_files, results
from clusterctl.node.run.workdir.inherited_files import Comparison, folders_above
from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.status.view import RunStatus
from clusterctl.transfer.ignore_rules import OWN_FILE
from clusterctl.transfer.patterns import pattern_for
from clusterctl.transfer.snapshot import Snapshot, listed


@dataclass(frozen=True)
class Files:
    """What the working directories are filled with."""

    code: Snapshot
    old_workdirs: dict[str, str] = field(default_factory=dict)  # By node.
    removed: list[str] = field(default_factory=list)  # What is not to be copied from those.


async def files_to_inherit(
    fleet: Fleet,
    plan: Plan,
    records: Mapping[Node, str],
    code: Snapshot,
    resumed: RunStatus | None,
    say: Callable[[str], None],
) -> Files:
    """`records` are the run's own, by the node that they would be on."""
    if plan.past:
        # A node that sat out the restart after an earlier success still has that result as it was.
        *earlier, last = plan.past.history
        succeeded = [past["attempt"] for past in earlier if past["kind"] == "succeeded"]
        succeeded += [last["attempt"]] * plan.past.has_result
        await _keep_results(fleet, records, succeeded, say)
        if not code.sources:
            return Files(code)
        return Files(_synced_again(plan, code, (await _compare(fleet, plan, records, code)).values()))
    if not resumed or plan.job.checkpoints:
        return Files(code)
    old = {node: resumed.record for node in records if resumed.slurm or node.name in resumed.workdirs_by_host()}
    found = await _compare(fleet, plan, old, code)
    superseded, edited, removed = (_union(found.values(), key) for key in ("superseded", "edited", "removed"))
    return Files(
        _without(code, superseded, edited, resumed.id),
        {name: each["workdir"] for name, each in found.items()},
        sorted(removed - _union(found.values(), "made")),
    )


def _union(comparisons: Collection[Comparison], key: str) -> set[str]:
    return {path for each in comparisons for path in each[key]}  # type: ignore[literal-required]


async def _compare(fleet: Fleet, plan: Plan, records: Mapping[Node, str], code: Snapshot) -> dict[str, Comparison]:
    folder = str(plan.job.sync) if plan.job.sync else None
    by_name, given = {node.name: record for node, record in records.items()}, (code.entries, folder, bool(plan.past))
    found = await fleet.each(records, lambda s: s.call(inherited_files.compare, by_name[s.node.name], *given))
    return {name: each for name, each in found.require_all().items() if each}


def _synced_again(plan: Plan, code: Snapshot, comparisons: Collection[Comparison]) -> Snapshot:
    """`--sync` asks for the edits made here, but not for a trial's checkpoints among the run's."""
    saved_in = set() if plan.job.checkpoints else _union(comparisons, "saved_in")
    edited = _union(comparisons, "edited")
    foreign = {path for path in _union(comparisons, "superseded") if not saved_in.isdisjoint(folders_above(path))}
    code = _without(code, foreign, edited & foreign, plan.id) if edited & foreign else code
    if replaced := sorted((edited - foreign) & _union(comparisons, "made")):
        assert plan.past
        warning = (
            f"both the run and you have changed {listed(replaced)}. Yours is used, and the run's is kept "
            f"beside it, as NAME.before-attempt-{plan.past.next_attempt}."
        )
        code = replace(code, warnings=[*code.warnings, warning])
    return code


def _without(code: Snapshot, paths: set[str], edited: set[str], run_id: str) -> Snapshot:
    entries = [each for each in code.entries if paths.isdisjoint([each["path"], *folders_above(each["path"])])]
    warnings = list(code.warnings)
    if edited:
        warnings.append(
            f"the job goes on from what {run_id} saved, and so without your {listed(sorted(edited))}. "
            f"To send yours, add '!{pattern_for(min(edited))}' to {OWN_FILE}."
        )
    digests = {entry.get("digest") for entry in entries}
    sources = {digest: source for digest, source in code.sources.items() if digest in digests}
    return Snapshot(entries, sources, warnings)


async def _keep_results(
    fleet: Fleet, records: Mapping[Node, str], succeeded: list[int], say: Callable[[str], None]
) -> None:
    if not succeeded:
        return
    token, by_name = secrets.token_hex(6), {node.name: record for node, record in records.items()}
    kept = await fleet.each(records, lambda s: s.call(results.keep, by_name[s.node.name], succeeded, token))
    places = {name: ", ".join(paths) for name, paths in kept.require_all().items() if paths}
    for line in nodeset.fold_by_text(places):
        say(f"The earlier result is kept on {line}")
