"""What became of a task on a node, and how that is counted."""

from dataclasses import dataclass, field
from typing import Any

from clusterctl.node.modules.task import Result

COUNTS = ("ok", "changed", "failed", "skipped", "unreachable", "rescued", "ignored")
SHOWN = "clusterctl_shown"  # A result's text for the user.
# Keys of a result that the engine acts on.
MEANINGFUL = ("ansible_facts", "changed", "diff", "failed", "results", "skipped", "unreachable", "warnings", SHOWN)
HIDDEN = "the output is hidden by no_log"
OUTPUT_LINES = 8  # How many of a failed program's last lines are quoted.


@dataclass
class ItemResult:
    """One item of a loop, or all of a task that has none."""

    result: Result = field(default_factory=dict)
    loop_variables: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    delegate: str | None = None
    facts_go_to_delegate: bool = False
    notify: tuple[str, ...] = ()
    is_ignored: bool = False
    is_hidden: bool = False
    is_refused: bool = False  # clusterctl could not do as written. That is never ignored or rescued.

    @property
    def went_wrong(self) -> bool:
        return bool(self.result.get("failed") or self.result.get("unreachable"))

    @property
    def message(self) -> str:
        return str(self.result.get("msg") or "its failed_when holds")


@dataclass(frozen=True)
class Outcome:
    result: Result
    items: list[ItemResult]
    is_rescued: bool = False

    @property
    def status(self) -> str:
        if wrong := [item for item in self.items if item.went_wrong]:
            if all(item.is_ignored for item in wrong):
                return "ignored"
            return "unreachable" if self.result.get("unreachable") else "rescued" if self.is_rescued else "failed"
        return next((flag for flag in ("skipped", "changed") if self.result.get(flag)), "ok")

    @property
    def is_refused(self) -> bool:
        return any(item.is_refused for item in self.items)

    @property
    def problem(self) -> str:
        """Of the first item that went wrong, for a caller that saw no progress."""
        item = next(item for item in self.items if item.went_wrong and not item.is_ignored)
        if item.is_hidden and not item.result.get("unreachable"):
            return HIDDEN
        stderr = str(item.result.get("stderr") or "").strip().splitlines()[-OUTPUT_LINES:]
        return "\n".join([item.message, *(line for line in stderr if line not in item.message)])

    def successes(self) -> list[ItemResult]:
        """If one item fails, Ansible takes nothing from the others."""
        succeeded = self.status in ("ok", "changed")
        return [item for item in self.items if succeeded and not item.result.get("skipped")]

    def counts(self) -> list[str]:
        """As Ansible counts: a change is also an ok, and so is an ignored failure."""
        status = self.status
        if status not in ("ok", "changed", "ignored"):
            return [status]
        return ["ok", *(["changed"] if self.result.get("changed") else []), *(["ignored"] * (status == "ignored"))]


def completed(result: Result) -> Result:
    """With the keys that playbooks count on finding."""
    result = {"changed": False, "failed": False} | result
    for stream in ("stdout", "stderr"):
        if isinstance(result.get(stream), str):
            result[f"{stream}_lines"] = result[stream].splitlines()
    return result


def of_loop(items: list[ItemResult]) -> Result:
    results = [item.result | item.loop_variables for item in items]
    if not results:
        return {"changed": False, "skipped": True, "skipped_reason": "No items in the list", "results": []}
    flags = {flag: True for flag in ("changed", "failed", "unreachable") if any(each.get(flag) for each in results)}
    skipped = all(each.get("skipped") for each in results)
    message = "an item failed" if "failed" in flags else "all items were skipped" if skipped else "all items are done"
    return {"results": results, "changed": False, "skipped": skipped, "msg": message} | flags


def without_secrets(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, "********")
    elif isinstance(value, dict):
        return {key: without_secrets(item, secrets) for key, item in value.items()}
    elif isinstance(value, list):
        return [without_secrets(item, secrets) for item in value]
    return value
