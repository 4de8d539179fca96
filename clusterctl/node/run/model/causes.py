"""What is recorded of a failure, and what is known of each kind that needs no signature."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, TypedDict, cast

# The likeliest culprit first.
ROLES = (
    "hardware",
    "root",  # A known fault of the rank's own.
    "killed",  # By a signal that no peer could have caused.
    "error",  # Unknown, so it may yet be a bystander's.
    "lost",
    "suspect",  # A hardware fault that the attempt outlived for a while.
    "stall",
    "silence",  # What is left to say when the attempt has ended with only echoes.
    "wrapper",  # A library's or launcher's summary, with the reason missing.
    "echo",
    "note",  # Evidence that explains nothing by itself.
)


LOST_TOUCH = "it lost touch with the coordinator, and ended its ranks"
REBOOTED = "it rebooted"


class Echoes(TypedDict):
    """The failures that were not chosen. Ranks are written as in `0-3,7`."""

    ranks: str  # Those that only reacted to a peer.
    nodes: list[str]  # Where one did so whose rank is unknown.
    message: str | None  # What one of them said.
    others: str  # Those that failed with something of their own.


class StackGroup(TypedDict):
    ranks: str
    state: str | None  # stopped or blocked, if they were so before we froze them.
    frames: list[str]  # The innermost first.


class Cause(TypedDict):
    kind: str
    node: str | None
    rank: int | None
    message: str
    tail: list[str]
    role: str
    fix: str
    restartable: bool
    faults_node: bool
    evidence: list[str]
    fingerprint: str | None  # Equal for the same fault again. None for what comes from outside.
    echoes: Echoes
    stacks: list[StackGroup]
    code: int | None  # Negative for a signal.
    pid: int | None  # As the node's supervisor sees it.


class _Kind(NamedTuple):
    role: str
    fix: str = ""
    restartable: bool = True
    faults_node: bool = False
    recurs: bool = False


_KINDS = {
    "exit": _Kind("error", "If the code is at fault, correct it and use `clusterctl restart --sync`.", recurs=True),
    "signal": _Kind("killed"),
    "launcher": _Kind("error", recurs=True),
    "step": _Kind("error", recurs=True),
    "world_size": _Kind("root", "Make the script take its layout from the variables that it is given.", False),
    "node_lost": _Kind("lost", "Check that the node is up, and that it can reach the coordinator's."),
    "not_joined": _Kind("lost", "Check the node's cluster address, and any firewall between the nodes."),
    "supervisor": _Kind("killed"),  # Its ranks go with it, and their peers may say so first.
    "interrupted": _Kind("lost", "Launch it again.", False),
    "hang": _Kind("stall", "If the run was only slow, raise the job's stall_timeout.", recurs=True),
    "nan": _Kind("root", "Go back to a checkpoint with a lower learning rate, or with bf16 for fp16.", recurs=True),
    "unkillable": _Kind("hardware", "Look for a hung mount or GPU on the node, and reboot it.", faults_node=True),
}


def cause(kind: str, node: str | None, message: str, rank: int | None = None) -> Cause:
    known = _KINDS.get(kind, _Kind("error"))
    return {
        "kind": kind,
        "node": node,
        "rank": rank,
        "message": message,
        "tail": [],
        "role": known.role,
        "fix": known.fix,
        "restartable": known.restartable,
        "faults_node": known.faults_node,
        "evidence": [],
        "fingerprint": kind if known.recurs else None,
        "echoes": {"ranks": "", "nodes": [], "message": None, "others": ""},
        "stacks": [],
        "code": None,
        "pid": None,
    }


def completed(recorded: Mapping[str, Any]) -> Cause:
    """With the keys that an older release did not write."""
    return cast(Cause, {**cause(recorded["kind"], None, ""), **recorded})
