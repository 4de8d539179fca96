"""The paths on the nodes that a job names, and judging what is there. Nothing here does I/O."""

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping

from clusterctl import nodeset
from clusterctl.doctor.findings import CheckResult, fail, fail_if, ok, outliers, warn
from clusterctl.node.doctor.probe_runner import Outcome
from clusterctl.node.doctor.storage import Place
from clusterctl.node.run.model.plan import NodePlan
from clusterctl.units import format_size

WORK_ROOT, CHECKPOINTS = "the work root", "the checkpoint folder"
_PATH = re.compile(r"/[^\s:,*?{}$]+")
# A job does not say what it does with a path, so the option's name has to.
_WRITTEN = re.compile(r"(?i)out|save|log|cache|ckpt|checkpoint|load|resume|tensorboard|wandb|te?mp|home|extensions")
_READ = re.compile(r"(?i)data|corpus|vocab|merge|tokeni[sz]er|model|config|input|train|valid|eval|weights")


def named_paths(plan: NodePlan, home: str | None = None) -> dict[str, str]:
    """By the option or variable that names each. A relative path is in the run's own folder, which is yet to come.

    One in `home` is given with a tilde, so that findings fold across nodes whose homes differ.
    """
    named = [(name, str(word)) for name, word in plan["env"].items() if name not in plan["defaults"]]
    for before, word in itertools.pairwise(plan["command"][plan["command"][:1] == [plan["python"]] :]):
        label, _, value = word.partition("=")
        named.append((label, value) if value else (before if before.startswith("-") else "an argument", word))
    paths: dict[str, str] = {}
    for label, word in named:
        if _PATH.fullmatch(word) and not word.startswith(plan["workdir"]):
            is_at_home = home and not plan["container"] and word.startswith(f"{home}/")
            path = f"~{word.removeprefix(home or '')}" if is_at_home else word
            paths[f"{label} {sum(each.startswith(f'{label} ') for each in paths)}"] = path
    return paths


def check_paths(
    paths: Mapping[str, Mapping[str, str]], places: Mapping[str, Mapping[str, Outcome]], has_steps: bool
) -> Iterator[CheckResult]:
    for key in dict.fromkeys(key for each in places.values() for key in each):
        label = key if key in (WORK_ROOT, CHECKPOINTS) else key.rpartition(" ")[0]
        asked = {node: each[key] for node, each in places.items() if key in each}
        found: dict[str, Place] = {node: each["value"] for node, each in asked.items() if each["value"]}
        for node in asked.keys() - found.keys():
            yield "paths", node, fail(f"{paths[node][key]}: {asked[node]['problem']}", "Mend its mount.")
        if label not in (WORK_ROOT, CHECKPOINTS) and not _WRITTEN.search(label):
            yield from _inputs(label, {node: paths[node][key] for node in found}, found, has_steps)
        if len(found) > 1 and (label in (WORK_ROOT, CHECKPOINTS) or all(each["exists"] for each in found.values())):
            yield from _sharing(label, paths[next(iter(found))][key], found)


def _inputs(label: str, paths: Mapping[str, str], found: Mapping[str, Place], has_steps: bool) -> Iterator[CheckResult]:
    having = [node for node, place in found.items() if place["exists"]]
    sizes = outliers({node: f"{found[node]['size']:,} bytes" for node in having if found[node]["size"] is not None})
    for node, place in found.items():
        path = paths[node]
        fix = f"Put it there: clusterctl push SOURCE {shlex.quote(path)}"
        if not place["exists"]:
            message = f"{path} ({label}) does not exist" + (
                f", though it does on {nodeset.fold(having)}" if having else ""
            )
            fix = "Nothing, if the job's steps make it." if has_steps else fix
            yield "paths", node, fail_if(not has_steps and (having or _READ.search(label)), message, fix)
        elif not place["is_readable"]:
            yield "paths", node, fail(f"this login may not read {path} ({label})", "Change its owner or mode.")
        elif node in sizes:
            yield "paths", node, warn(f"{path} ({label}) has {place['size']:,} bytes, against {sizes[node]}", fix)
        else:
            size = "" if place["size"] is None else f", {format_size(place['size'])}"
            yield "paths", node, ok(f"{path} ({label}) is there{size}")


def _sharing(label: str, path: str, found: Mapping[str, Place]) -> Iterator[CheckResult]:
    has_server = any(place["is_remote"] for place in found.values())
    sharers: dict[str, list[str]] = {}
    for node, place in found.items():
        sharers.setdefault(place["stamp"] if has_server else place["identity"], []).append(node)
    for nodes in sharers.values():
        if len(sharers) in (1, len(found)):
            verdict = ok(f"{path} ({label}) is {'not shared' if len(sharers) > 1 else 'shared by all'}")
        else:
            how = f"shared only by {nodeset.fold(nodes)}" if nodes[1:] else "its own, though other nodes share theirs"
            verdict = warn(f"{path} ({label}) is {how}", "Mount it on all of the nodes.")
        yield from (("shared_folders", node, verdict) for node in nodes)
