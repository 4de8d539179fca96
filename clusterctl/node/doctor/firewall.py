"""Naming the firewall of a node that has turned its peers away."""

from __future__ import annotations

import os
import re
import shutil
from typing import Iterable, TypedDict

from clusterctl.node.deadlines import TimedOut, run_within
from clusterctl.node.doctor import occupants
from clusterctl.node.system_files import assignments, read

_SECONDS = 5
_TABLE = re.compile(r"^table (\S+ \S+) \{(.*?)^\}", re.MULTILINE | re.DOTALL)
_CHAIN = re.compile(r"^\tchain (\S+) \{(.*?)^\t\}", re.MULTILINE | re.DOTALL)


class Firewall(TypedDict):
    name: str  # ufw, firewalld, nftables or iptables
    rule: str  # The likeliest to turn a connection away. Empty if the rules cannot be read.


def describe() -> Firewall | None:
    in_nftables = nftables_rule(_as_root("nft", "--stateless", "list", "ruleset"))
    rule = in_nftables or iptables_rule(_as_root("iptables", "-S", "INPUT"))
    if assignments(read("/etc/ufw/ufw.conf")).get("ENABLED") == "yes":
        return {"name": "ufw", "rule": rule}
    if occupants.is_running("firewalld"):
        return {"name": "firewalld", "rule": rule}
    return {"name": "nftables" if in_nftables else "iptables", "rule": rule} if rule else None


def _as_root(name: str, *arguments: str) -> str:
    """What it prints, or nothing if sudo wants a password."""
    if not (program := shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")):
        return ""
    try:
        return run_within([*(["sudo", "-n"] if os.geteuid() else []), program, *arguments], _SECONDS).out
    except (TimedOut, OSError):
        return ""


def nftables_rule(ruleset: str) -> str:
    return _likeliest(
        f"{rule.strip()} (chain {table} {chain})"
        for table, chains in _TABLE.findall(ruleset)
        for chain, rules in _CHAIN.findall(chains)
        if " hook input " in rules
        for rule in re.split("[;\n]", rules)
        if re.search(r"(?:^|\s)(?:drop|reject)(?:\s|$)", re.sub('".*?"', "", rule))
    )


def iptables_rule(listing: str) -> str:
    return _likeliest(re.findall(r"^-(?:P INPUT|A .*-j) (?:DROP|REJECT)\b.*", listing, re.MULTILINE))


def _likeliest(refusing: Iterable[str]) -> str:
    """A chain's policy, or else its last such rule, takes all that no earlier rule has admitted."""
    rules = [rule for rule in refusing if "invalid" not in rule.lower()]
    policies = [rule for rule in rules if rule.startswith(("policy ", "-P "))]
    return (policies or rules[::-1] or [""])[0][:200]
