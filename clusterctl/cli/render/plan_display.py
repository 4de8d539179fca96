"""What `launch --dry-run` prints."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.node.run.model.plan import Argument, NodePlan, Step
from clusterctl.node.run.planning.launchers import LAUNCHERS
from clusterctl.node.run.workers.containers import mount_option
from clusterctl.runs.planning.plan import Plan
from clusterctl.units import counted

Row = tuple[str, str]


def print_plan(plan: Plan) -> None:
    job = plan.job
    terminal.out.print(
        f"{job.name}: {counted(plan.world_size, 'rank')} by {job.launcher}, "
        f"coordinated on {plan.allocation.coordinator.name}"
    )
    if job.sync:
        terminal.out.print(f"The code comes from {job.sync}.")
    rendered: dict[tuple[str, str], list[str]] = {}
    for name, node in plan.nodes.items():
        ranks = (
            f"ranks {nodeset.fold_numbers(node['ranks'])}"
            if node["ranks"]
            else "a spare"
            if name in plan.compute_nodes
            else "no ranks"
        )
        terminal.out.print(Text(f"\n{name} ({node['address']}): {ranks}", "bold"))
        if node["ranks"]:
            terminal.print_table((), [*_environment_rows(node, job.secrets), *_command_rows(plan, node)])
        for file in node["files"].items():
            rendered.setdefault(file, []).append(name)
    for (name, text), nodes in rendered.items():
        terminal.out.print(Text(f"\n{name}, on {nodeset.fold(nodes)}:", "bold"))
        terminal.out.print(Text(terminal.printable(text.rstrip("\n"))))


def _labelled(label: str, lines: Iterable[str]) -> list[Row]:
    return [("" if at else f"  {label}", line) for at, line in enumerate(lines)]


def _environment_rows(node: NodePlan, secrets: Sequence[str]) -> list[Row]:
    rows = _labelled("workdir", [node["workdir"]])
    if container := node["container"]:
        options = shlex.join([*container["options"], *map(mount_option, container["mounts"])])
        rows += _labelled("container", [f"{container['image']}, by {container['program']}", options])
    if activation := node["activation"]:
        rows += _labelled("venv", filter(None, [activation["venv"]]))
        rows += _labelled("conda", filter(None, [activation["conda"]]))
        rows += _labelled("source", activation["source"])
    prepended = (f"{name}={':'.join(paths)}:${name}" for name, paths in node["prepend"].items())
    return rows + _labelled("env", [*_assignments(node["env"]), *prepended, *(f"{name}=<secret>" for name in secrets)])


def _command_rows(plan: Plan, node: NodePlan) -> list[Row]:
    launcher = LAUNCHERS[plan.job.launcher]
    rows = _labelled("before", (line for step in node["before"] for line in _step_lines(step)))
    for start in node["starts"]:
        who = "command" if node["opaque"] else "launcher" if start["rank"] is None else f"rank {start['rank']}"
        rows += _labelled(who, [" ".join([*_assignments(start["env"]), *map(_as_text, start["argv"])])])
        if start["rank"] is None and not node["opaque"] and not launcher.owns_command:
            rows += _labelled("each rank", [shlex.join(node["command"])])
    rows += _labelled("after", (line for step in node["after"] for line in _step_lines(step)))
    if upload := node["checkpoint_upload"]:
        rows += _labelled("upload", [shlex.join("<checkpoint>".join(pieces) for pieces in upload)])
    return rows + _labelled("outputs", plan.outputs.get(node["node"], []))


def _step_lines(step: Step) -> list[str]:
    notes = [
        *([f"in {step['chdir']}"] if step["chdir"] else []),
        *(["once a filesystem"] if step["where"] == "filesystem" else []),
        *([f"unless {step['creates']} exists"] if step["creates"] else []),
    ]
    running = shlex.join(step["command"]) + (f"  ({', '.join(notes)})" if notes else "")
    sharing = [f"({path} is copied from the first node to the others)" for path in step["share"] or []]
    return [running, *sharing] if step["command"] else sharing


def _as_text(word: Argument) -> str:
    return shlex.quote(word) if isinstance(word, str) else f"<{word['runtime']}>"


def _assignments(env: Mapping[str, Argument]) -> Sequence[str]:
    return [f"{name}={_as_text(value)}" for name, value in env.items()]
