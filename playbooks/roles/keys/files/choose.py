"""On the controller: chooses the cluster's key, from what the nodes report of theirs. The request is JSON on stdin.

A key is made for one list of nodes, and no other machine is ever given it. So each copy of that list names all who
may hold the key, even on a node that was down or outside --limit while others got it.
"""

from __future__ import annotations

import hashlib
import json
import re
import sys
from collections import Counter
from typing import Any, NamedTuple

FORMAT = "1"


class Member(NamedTuple):
    address: str  # As the inventory has it, with the port.
    host_keys: frozenset[str]  # Their digests.


class Copy(NamedTuple):
    path: str
    key: str  # The public half, in base64. Empty if bootstrap did not make it.
    members: dict[str, Member]  # Empty unless the node has a list that belongs to this very key.


def parse(answer: str, comment: str) -> Copy | None:
    """`answer` is what recall.sh printed."""
    lines = [line.partition(" ")[::2] for line in answer.splitlines()]
    values = dict(lines)
    if "key" not in values:
        return None
    public = re.fullmatch(rf"ssh-ed25519 (\S{{68}}) {re.escape(comment)}", values.get("public", ""))
    key, members = public[1] if public else "", {}
    if (values.get("list/format"), values.get("list/key")) == (FORMAT, key):
        rows = [rest.split() for word, rest in lines if word == "list/node"]
        members = {row[0]: Member(row[1], frozenset(row[2:])) for row in rows if len(row) > 1}
    return Copy(values["key"], key, members)


def departed(listed: dict[str, Member], members: dict[str, Member], answered: set[str]) -> set[str]:
    """The names that are gone, or that stand for another machine now."""

    def is_replaced(name: str) -> bool:
        then, now = listed[name], members[name]
        has_other_keys = bool(then.host_keys and now.host_keys) and not then.host_keys & now.host_keys
        return has_other_keys or (name in answered and then.address != now.address)

    return {name for name in listed if name not in members or is_replaced(name)}


def choose(copies: dict[str, Copy], members: dict[str, Member], answered: set[str]) -> dict[str, Any]:
    """With no `holder`, a new key must be made."""
    ours = {node: copy for node, copy in copies.items() if copy.key}
    gone = {node: departed(copy.members, members, answered) for node, copy in ours.items()}
    exposed = {ours[node].key for node in ours if gone[node]}
    fit = {
        node: copy for node, copy in ours.items() if copy.members.keys() == members.keys() and copy.key not in exposed
    }
    votes = Counter(copy.key for copy in fit.values())
    holder = max(fit, key=lambda node: votes[fit[node].key], default="")
    key = fit[holder].key if holder else ""
    listed = dict(members)
    for name, then in {entry for copy in fit.values() if copy.key == key for entry in copy.members.items()}:
        listed[name] = Member(then.address, then.host_keys | listed[name].host_keys)
    rows = [" ".join(["node", name, each.address, *sorted(each.host_keys)]) for name, each in sorted(listed.items())]
    return {
        "holder": holder,
        "path": fit[holder].path if holder else "",
        "list": "\n".join([f"format {FORMAT}", *rows]),
        "retired": sorted({copy.key for copy in ours.values()} - {key}),
        "departed": sorted({name for node in gone.keys() & answered for name in gone[node]}),
        "receivers": sorted(node for node in answered if node not in ours or ours[node].key != key),
        "foreign": sorted(copies.keys() - ours.keys()),
    }


def main(answers: list[list[str]], comment: str, nodes: dict[str, Any], answered: list[str]) -> dict[str, Any]:
    def digests(keys: list[str]) -> frozenset[str]:
        return frozenset(hashlib.sha256(key.encode()).hexdigest()[:16] for key in keys)

    copies = {node: copy for node, answer in answers if (copy := parse(answer, comment))}
    members = {name: Member(node["address"], digests(node["host_keys"])) for name, node in nodes.items()}
    return choose(copies, members, set(answered))


if __name__ == "__main__":
    json.dump(main(**json.load(sys.stdin)), sys.stdout)
