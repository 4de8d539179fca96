"""What bootstrap refuses before it changes anything."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from clusterctl import nodeset
from clusterctl.errors import BadInput, ClusterctlError, suggest
from clusterctl.inventory.model import Inventory
from clusterctl.playbook.loading.sources import Sources
from clusterctl.templating.scope import Scope

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_LOGIN = re.compile(r"://[^/]*@")
# Their values are only arguments or paths, or their role checks them or takes them line by line.
_MAY_SPAN_LINES = re.compile(r"clusterctl_(before|after|environments|mounts|sshd_options|.*_(args|keys|inventory))")
# Lists that may be given as one text, of words on as many lines as they take.
_WORDS = re.compile(r"clusterctl_(jobs|source_only|kernel_headers|no_proxy|ssh_container_mounts|.*packages)")
# They go into files that any user of a node can read.
_PUBLIC_URLS = {f"clusterctl_{name}_url" for name in ("cuda", "docker", "nvidia_toolkit")}


def known_variables(playbooks: Path, sources: Sources) -> set[str]:
    """Read from the files, since a role that is only included is not among the play's roles."""
    return {name for file in playbooks.glob("roles/*/defaults/main.yml") for name in sources.variables(file)}


def check_variables(
    known: Collection[str], inventory: Inventory, sources: Sources, warn: Callable[[str], None]
) -> None:
    def unknown(variables: Mapping[str, object]) -> list[BadInput]:
        return [
            BadInput(f"bootstrap has no variable '{name}'", suggest(name, known), getattr(name, "place", None))
            for name in variables
            if str(name).startswith("clusterctl") and name not in known
        ]

    for error in unknown(sources.options.variables) + unknown(inventory.playbook_vars):
        raise error
    per_group_or_node = [
        *(group.variables for group in inventory.ansible_groups.values()),
        *(n.variables for n in inventory.nodes),
    ]
    for message in dict.fromkeys(str(error) for variables in per_group_or_node for error in unknown(variables)):
        warn(message)


def check_values(known: Collection[str], scopes: Iterable[Scope]) -> None:
    """The roles write them into files that are read by the line, where a second line would be a setting of its own."""
    names = [name for name in sorted(known) if not _MAY_SPAN_LINES.fullmatch(name)]
    for scope in scopes:
        for name in filter(scope.__contains__, names):
            try:
                value, place = scope[name], scope.place_of(name)
            except BadInput:
                continue  # It depends on facts, or the role that reads it will complain.
            texts = value.split() if isinstance(value, str) and _WORDS.fullmatch(name) else list(_texts_in(value))
            if any(_CONTROL.search(text) for text in texts):
                fix = "Put each value on one line. In YAML, | and > end a value with a line break, and >- does not."
                raise BadInput(f"{name} has a line break or a control character in it", fix, place)
            if name in _PUBLIC_URLS and any(_LOGIN.search(text) for text in texts):
                fix = "Any user of a node could read it there. apt takes one from /etc/apt/auth.conf.d."
                raise BadInput(f"{name} has a password in it", fix, place)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts_in(item)


def refuse_live_runs(runs: Mapping[str, list[str]]) -> None:
    if busy := nodeset.fold(name for name, ids in runs.items() if ids):
        ids = sorted({each for ids in runs.values() for each in ids})
        problem = f"the run {ids[0]} is live" if len(ids) == 1 else f"the runs {', '.join(ids)} are live"
        fix = (
            "Nothing was changed. Packages and services that bootstrap touches can end a run.\n"
            "Wait, use 'clusterctl stop' if the run is yours, leave these nodes out with --limit, or add --force."
        )
        raise ClusterctlError(problem, fix, busy)
