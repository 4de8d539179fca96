"""Keeping a copy of what a succeeded attempt produced, before the run trains on over it."""

from __future__ import annotations

import os
import shutil
import stat
from pathlib import Path
from typing import Iterator

from clusterctl.node import trees
from clusterctl.node.files import read_json, remove_tree, write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.workdir.produced import Produced, is_bookkeeping, locate
from clusterctl.node.statedir import state_dir

_NOTE = "results.json"


def keep(record: str, succeeded: list[int], token: str) -> list[str]:
    """If this node's last attempt was one of those. Gives the copies. All nodes of one restart get the same `token`."""
    folder = RunFolder.of(record)
    earlier = (read_json(folder.path / _NOTE) or {}).get("attempts", {})
    copies: dict[str, list[str]] = {}
    # On Slurm, the nodes' records are in the run's.
    for each in [RunFolder(path) for path in sorted(folder.path.glob("nodes/*"))] or [folder]:
        attempt = status["report"]["attempt"] if (status := each.status()) else None
        if attempt not in succeeded or not each.launched_spec()["node_template"]:
            continue
        if str(attempt) not in earlier:
            made = _keep(Produced(each), attempt, token)
            copies[str(attempt)] = list(dict.fromkeys([*copies.get(str(attempt), ()), *made]))
    if copies:
        write_json(folder.path / _NOTE, {"format": FORMAT, "attempts": {**earlier, **copies}})
    latest = {**copies, str(succeeded[-1]): {**earlier, **copies}.get(str(succeeded[-1]), [])}
    return [path for paths in latest.values() for path in paths]


def _keep(run: Produced, attempt: int, token: str) -> Iterator[str]:
    spec, workdir = run.spec, os.path.realpath(run.workdir)
    declared = locate(spec["plan"]["outputs"], workdir)
    declared += [settings["folder"]] if (settings := spec["checkpoints"]) else []
    inside = [os.path.relpath(path, workdir) for path in declared if trees.is_within(path, workdir)]
    outside = {path for path in declared if not trees.is_within(path, workdir) and os.path.exists(path)}
    tops = [path for path in sorted(outside) if not any(trees.is_within(path, other) for other in outside - {path})]
    ending = f"{spec['id']}.attempt-{attempt}"
    sources = {f"{top}.{ending}": trees.walk(top, skips=is_bookkeeping) for top in tops}
    if os.path.isdir(workdir):
        name = f"{run.workdir}.attempt-{attempt}" if spec["owns_workdir"] else f"{workdir}.{ending}"
        sources = {name: _in_workdir(run, workdir, inside), **sources}
    for target, tree in sources.items():
        try:
            # Nothing can be put beside a home folder, or one such as /data.
            if not os.access(os.path.dirname(target), os.W_OK):
                target = f"{state_dir()}/results{target}"
                os.makedirs(os.path.dirname(target), exist_ok=True)
            _copy(tree, Path(target), token)
        except (OSError, Refusal) as error:
            # In the user's own folder, a new run would write over the result too.
            anew = f", or start a new run: clusterctl launch JOB --resume-from {spec['id']}"
            fix = f"Make room or mend that{anew if spec['owns_workdir'] else '.'}"
            raise Refusal(
                f"cannot keep the result of attempt {attempt} in {target}: {problem_of(error)}", fix
            ) from None
        yield target


def _in_workdir(run: Produced, workdir: str, declared: list[str]) -> Iterator[trees.Found]:
    """All of the run's own folder. Of the user's, what the job declares and what was written since the run began."""

    def is_declared(path: str) -> bool:
        return any(each == "." or trees.is_within(path, each) for each in declared)

    def is_ours(path: str) -> bool:
        return is_bookkeeping(path) or os.path.join(workdir, path) == str(state_dir())

    def leads_to_declared(path: str) -> bool:
        return is_declared(path) or any(trees.is_within(each, path) for each in declared)

    for found in trees.walk(workdir, skips=is_ours, follows=leads_to_declared):
        is_new = not stat.S_ISDIR(found.status.st_mode) and run.is_new(found)
        if run.spec["owns_workdir"] or not found.path or is_new or is_declared(found.path):
            yield found


def _copy(tree: Iterator[trees.Found], target: Path, token: str) -> None:
    """Of the nodes that share the place, the first to make a folder there copies for all."""
    building = target.with_name(f".{target.name}.{token}.tmp")
    if os.path.lexists(target):
        return
    try:
        building.mkdir(0o700)
    except FileExistsError:
        return
    try:
        listed = list(tree)
        size, free = sum(found.status.st_size for found in listed), shutil.disk_usage(building).free
        if size > free:
            raise Refusal(f"it takes {size / 2**20:,.0f} MiB, and {free / 2**20:,.0f} MiB are free")
        trees.copy(listed, str(copy := building / "copy"))
        copy.chmod(copy.stat().st_mode & 0o700)
        if not os.path.lexists(target):
            copy.rename(target)
    finally:
        remove_tree(building)
