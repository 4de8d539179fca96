"""How the uploads of a run's checkpoints stand, worked out from what its nodes say. Nothing here does I/O."""

from collections.abc import Mapping
from typing import NamedTuple

from clusterctl import nodeset
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record.inspection import NodeView


class Uploads(NamedTuple):
    uploaded: str | None = None  # The newest checkpoint that every node has uploaded.
    pending: str | None = None  # A newer one that is due.
    is_last_awaited: bool = False
    problems: tuple[str, ...] = ()

    def warnings(self, is_over: bool) -> list[str]:
        if not is_over:
            return list(self.problems)
        if not (self.pending or self.is_last_awaited):
            return []
        what = f"{self.pending}, was not" if self.pending else "whichever that is, may not have been"
        newest = f"The newest uploaded one is {self.uploaded}" if self.uploaded else "No earlier one was uploaded"
        return [f"its last checkpoint, {what} uploaded, so keep the nodes' disks. {newest}", *self.problems]


def uploads_of(spec: Spec, node_views: Mapping[str, NodeView]) -> Uploads:
    """A node that has left the run has an old account, and one that has just come lacks the earlier attempts'."""
    statuses = {name: each["status"] for name, each in node_views.items() if each["status"]}
    is_wanted = spec["checkpoints"] and spec["checkpoints"]["upload"]
    accounts = {name: upload for name, status in statuses.items() if is_wanted and (upload := status["upload"])}
    if not accounts:
        return Uploads()
    newest = max(accounts.values(), key=lambda each: each["at"])
    uploaded = max(accounts.values(), key=lambda each: each["uploaded_at"])["uploaded"]
    current = {name: each for name, each in accounts.items() if each["at"][0] == newest["at"][0]}
    problems = nodeset.fold_by_text({name: each["problem"] for name, each in current.items() if each["problem"]})
    return Uploads(uploaded, newest["pending"], newest["is_last_awaited"], tuple(problems))
