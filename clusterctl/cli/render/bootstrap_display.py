"""Bootstrap's progress: only what is news, with the commonest failures put in words that fold and name the fix."""

import re
from dataclasses import dataclass, replace

from clusterctl.cli.render.play_display import PlayDisplay
from clusterctl.playbook.observer import Activity
from clusterctl.playbook.outcome import SHOWN, ItemResult, Outcome

_LONGEST_EVIDENCE = 200
_DOWNLOADERS = frozenset(("apt", "apt_repository", "dnf", "get_url", "git", "package", "pip"))
_NO_ROUTE = (
    r"Could not resolve|Temporary failure (resolving|in name resolution)|Name or service not known"
    r"|(Could not|Unable to|Failed to) connect to|Cannot initiate the connection|Network is unreachable"
    r"|No route to host|Curl error \((5|6|7|28)\)|Failed to fetch .* 50[234] "
)


@dataclass(frozen=True)
class Cause:
    problem: str
    fix: str


FULL_DISK = Cause(
    "the disk is full", "Free some space ('df -h' shows where), and bootstrap again. It goes on from what is done."
)
NO_MIRROR = Cause(
    "there is no route to a mirror", "Give it one, or set clusterctl_proxy or clusterctl_mirror, and bootstrap again."
)
NO_INDEX = Cause(
    "there is no route to an index of Python packages",
    "Set clusterctl_proxy, or have this machine download them: -e clusterctl_wheels_from=controller",
)


def diagnose(module: str, output: str) -> tuple[Cause, str] | None:
    """With the line that gives it away. A mount or a script may also have no route, but not to a mirror."""
    signs = {
        FULL_DISK: r"No space left on device|Disk quota exceeded|enough free space in|more space (needed )?on the",
        NO_INDEX: r"Retrying \(Retry.*(Failed to establish a new connection|ConnectTimeoutError)",
        NO_MIRROR: _NO_ROUTE if module in _DOWNLOADERS else rf"(Failed to fetch|Curl error).*({_NO_ROUTE})",
    }
    for cause, sign in signs.items() if module not in ("assert", "fail") else ():
        if line := next((line for line in output.splitlines() if re.search(sign, line)), None):
            return cause, line.strip()[:_LONGEST_EVIDENCE]
    return None


class BootstrapDisplay(PlayDisplay):
    def __init__(self, stream: bool) -> None:
        super().__init__(stream, in_full=False, names_plays=False)

    def task_finished(self, activity: Activity, outcomes: dict[str, Outcome]) -> None:
        items = [item for outcome in outcomes.values() for item in outcome.items]
        is_news = any(outcome.status not in ("ok", "skipped") for outcome in outcomes.values())
        if not is_news and not any(each.result.get(key) for each in items for key in (SHOWN, "warnings", "diff")):
            return
        # What a tool prints differs a little from node to node, so the first node's line stands for all.
        evidence: dict[Cause, str] = {}

        def explained(item: ItemResult) -> ItemResult:
            output = "\n".join(str(item.result.get(key) or "") for key in ("msg", "stderr", "stdout"))
            is_own_failure = item.result.get("failed") and not item.delegate
            if not is_own_failure or not (found := diagnose(activity.task.module.name, output)):
                return item
            cause, line = found
            quoted = [] if item.is_hidden else [evidence.setdefault(cause, line)]  # The cause alone is no secret.
            message = "\n  ".join([cause.problem, *quoted, cause.fix])
            return replace(item, result={"failed": True, "msg": message}, label=None, is_hidden=False)

        super().task_finished(
            activity,
            {name: replace(each, items=list(map(explained, each.items))) for name, each in outcomes.items()},
        )
