"""Has firewalld or ufw trust the addresses in the arguments, in place of those that it added earlier. It needs root.

It prints a JSON list with a sentence for each change. Unless CHANGE is set, it only says what it would do.
"""

from __future__ import annotations

import ipaddress
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path


def run(*argv: str) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode != 0:
        sys.exit(f"`{' '.join(argv)}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def addresses_of(hosts: list[str]) -> set[str]:
    found = set()
    for host in hosts:
        try:
            answers = socket.getaddrinfo(host, None)
        except (OSError, UnicodeError):
            sys.exit(f"This node cannot resolve {host}. Give that node a cluster_address in the inventory.")
        found |= {ipaddress.ip_address(str(answer[4][0]).partition("%")[0]) for answer in answers}
    return {str(each) for each in found if not each.is_loopback and not each.is_unspecified}


def firewalld(peers: set[str], cluster: str, change: bool) -> tuple[set[str], set[str]]:
    """What it adds and removes. Both configurations are edited, since a reload would drop others' runtime rules."""
    # A source has no comment, so this file tells ours from the administrator's.
    record = Path(f"/var/lib/clusterctl/firewalld-{cluster}")
    ours = set(record.read_text().split()) if record.exists() else set()
    commands = [("firewall-cmd", "--zone=trusted"), ("firewall-cmd", "--permanent", "--zone=trusted")]
    sources = {command: set(run(*command, "--list-sources").split()) for command in commands}
    added = {peer for each in sources.values() for peer in peers - each}
    removed = (ours - peers) & set().union(*sources.values())
    if change and (added or ours - peers):
        ours |= peers - sources[commands[1]]
        record.parent.mkdir(exist_ok=True)
        # First, so that an interruption leaves no source that nobody would remove.
        write(record, ours)
        for command, present in sources.items():
            options = [f"--remove-source={each}" for each in sorted(removed & present)]
            options += [f"--add-source={each}" for each in sorted(peers - present)]
            # One at a time, because firewall-cmd succeeds if any of several does.
            for option in options:
                run(*command, option)
        write(record, ours & peers)
    return added, removed


def write(record: Path, addresses: set[str]) -> None:
    draft = Path(f"{record}.new")
    draft.write_text("".join(f"{each}\n" for each in sorted(addresses)))
    draft.replace(record)


def ufw(peers: set[str], cluster: str, change: bool) -> tuple[set[str], set[str]]:
    comment = f"clusterctl {cluster}"
    rules = dict(re.findall(r"^ufw allow from (\S+)(?: comment '(.*)')?$", run("ufw", "show", "added"), re.MULTILINE))
    added, removed = peers - set(rules), {address for address, text in rules.items() if text == comment} - peers
    if change:
        for address in sorted(removed):
            run("ufw", "delete", "allow", "from", address, "comment", comment)
        for address in sorted(added):
            # The first rule that matches decides. ufw skips a rule that differs from another only in its action.
            if "Skipping" in run("ufw", "prepend", "allow", "from", address, "comment", comment):
                sys.exit(f"ufw has another rule for all that comes from {address}. Delete it: see `ufw status`.")
    return added, removed


def main() -> None:
    os.environ.update(PATH=os.environ["PATH"] + ":/usr/sbin:/sbin", LC_ALL="C")
    peers, change = addresses_of(sys.argv[1:]), bool(os.environ["CHANGE"])
    trusts, drops = ("now trusts", "no longer trusts") if change else ("would trust", "would no longer trust")
    news = []
    for name in os.environ["FIREWALLS"].split():
        added, removed = {"firewalld": firewalld, "ufw": ufw}[name](peers, os.environ["CLUSTER"], change)
        news += [f"{name} {verb} {', '.join(sorted(of))}." for verb, of in ((trusts, added), (drops, removed)) if of]
    print(json.dumps(news))


if __name__ == "__main__":
    main()
