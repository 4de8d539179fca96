"""What became of a task on a node, and how that is counted."""

from dataclasses import dataclass, field
from typing import Any

from clusterctl.node.modules.task import Result

COUNTS = ("ok", "changed", "failed", "skipped", "unreachable", "rescued", "ignored")
SHOWN = "clusterctl_shown"  # A result's text for the user.
# Keys of a result that the engine acts on.
MEANINGFUL = ("changed", "diff", "failed", "results", "skipped", "unreachable", SHOWN)
HIDDEN = "the output is hidden by no_log"


@dataclass(frozen=True)
class Outcome:
    result: Result
    ignore_errors: bool = False
    no_log: bool = False
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def status(self) -> str:
        for flag in ("unreachable", "failed", "skipped", "changed"):
            if self.result.get(flag):
                return "ignored" if flag == "failed" and self.ignore_errors else flag
        return "ok"

    @property
    def ends_the_node(self) -> bool:
        return self.status in ("failed", "unreachable")

    def counts(self) -> list[str]:
        """As Ansible counts: a change is also an ok, and so is an ignored failure."""
        if self.status in ("failed", "unreachable", "skipped"):
            return [self.status]
        return [
            "ok",
            *(["changed"] if self.result.get("changed") else []),
            *(["ignored"] if self.status == "ignored" else []),
        ]

    def parts(self) -> list[Result]:
        """The result of each loop item, or the one result. With no_log, only whether it failed."""
        parts: list[Result] = self.result.get("results", [self.result])
        if self.no_log and self.status != "unreachable":
            return [{"failed": True, "msg": HIDDEN}] if self.result.get("failed") else []
        return parts


def completed(result: Result) -> Result:
    """With the keys that playbooks count on finding."""
    result = {"changed": False, "failed": False} | result
    for stream in ("stdout", "stderr"):
        if isinstance(result.get(stream), str):
            result[f"{stream}_lines"] = result[stream].splitlines()
    return result


def of_loop(results: list[Result]) -> Result:
    combined: Result = {"results": results, "skipped": all(each.get("skipped") for each in results)}
    return combined | {flag: any(each.get(flag) for each in results) for flag in ("changed", "failed")}
