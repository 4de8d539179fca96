"""What a check concludes, and how equal conclusions are folded. Nothing here does I/O."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypedDict, TypeVar

from clusterctl import nodeset
from clusterctl.node.doctor.probe_runner import Facts

T = TypeVar("T", bound=Hashable)


class Verdict(NamedTuple):
    """Its text leaves the node's name out, so that equal ones fold."""

    level: str
    message: str
    fix: str = ""
    checked: bool = True


class Finding(TypedDict):
    check: str
    level: str
    nodes: list[str]
    message: str
    fix: str
    checked: bool


# A check's name, a node, and what was concluded of it.
CheckResult = tuple[str, str, Verdict]


def ok(message: str) -> Verdict:
    return Verdict("ok", message)


def warn(message: str, fix: str) -> Verdict:
    return Verdict("warn", message, fix)


def fail(message: str, fix: str) -> Verdict:
    return Verdict("fail", message, fix)


def fail_if(would_break_runs: object, message: str, fix: str) -> Verdict:
    return Verdict("fail" if would_break_runs else "warn", message, fix)


def unchecked(reason: str, fix: str = "") -> Verdict:
    return Verdict("warn", f"not checked: {reason}", fix or "Run doctor again, with a longer --timeout.", False)


def judge_probe(
    check: str, probe: str, facts: Mapping[str, Facts], judge: Callable[[str, Any], Iterable[Verdict]]
) -> Iterator[CheckResult]:
    """`judge` is given each node and its probe's answer. A probe that gave none never counts as passed."""
    for node, known in facts.items():
        if not (outcome := known.get(probe)):
            continue
        if outcome["problem"]:
            yield check, node, unchecked(outcome["problem"], outcome["fix"])
        elif outcome["value"] is not None:
            yield from ((check, node, verdict) for verdict in judge(node, outcome["value"]))


def answers(probe: str, facts: Mapping[str, Facts]) -> dict[str, Any]:
    """Of the nodes that gave one."""
    values = {node: known[probe]["value"] for node, known in facts.items() if probe in known}
    return {node: value for node, value in values.items() if value is not None}


def outliers(values: Mapping[str, T]) -> dict[str, str]:
    """For each node that differs from most, what the others have. Where no value leads, every node is odd."""
    ranked = Counter(values.values()).most_common(2)
    if len(ranked) < 2:
        return {}
    (usual, most), (second, next_most) = ranked

    def having(wanted: T) -> str:
        return f"{wanted} on {nodeset.fold(node for node, value in values.items() if value == wanted)}"

    odd = {node: having(usual) for node, value in values.items() if value != usual}
    tied = {node: having(second) for node, value in values.items() if value == usual} if most == next_most else {}
    return odd | tied


def fold(results: Iterable[CheckResult]) -> list[Finding]:
    """In the order of the checks, and within one the worst first."""
    checks: dict[str, dict[Verdict, dict[str, None]]] = {}
    for check, node, verdict in results:
        checks.setdefault(check, {}).setdefault(verdict, {})[node] = None
    findings: list[Finding] = []
    for check, verdicts in checks.items():
        troubled = {node for verdict, nodes in verdicts.items() if verdict.level != "ok" for node in nodes}
        for verdict in sorted(verdicts, key=lambda each: ("fail", "warn", "ok").index(each.level)):
            level, message, fix, checked = verdict
            if nodes := [node for node in verdicts[verdict] if level != "ok" or node not in troubled]:
                findings.append(
                    {"check": check, "level": level, "nodes": nodes, "message": message, "fix": fix, "checked": checked}
                )
    return findings
