"""What the user chose for one run of a playbook."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clusterctl.documents.vault import Vault


@dataclass(frozen=True)
class Options:
    limit: str | None = None
    check: bool = False
    diff: bool = False
    gather_facts: bool = True
    inject_facts: bool = True  # Whether `ansible_facts.hostname` is also `ansible_hostname`.
    hosts_must_match: bool = False  # Whether a word of a play's `hosts` that matches nothing is an error.
    force_handlers: bool = False
    verbosity: int = 0
    tags: frozenset[str] = frozenset()
    skip_tags: frozenset[str] = frozenset()
    variables: dict[str, Any] = field(default_factory=dict)
    default_variables: dict[str, Any] = field(default_factory=dict)  # Any other of the same name outranks them.
    configured_variables: dict[str, Any] = field(default_factory=dict)  # See Play.
    settings: dict[str, Any] = field(default_factory=dict)  # Keywords, for where the playbook does not say.
    roles_path: tuple[Path, ...] = ()
    vault: Vault = field(default_factory=Vault)


def split_tags(tags: Iterable[str]) -> frozenset[str]:
    return frozenset(tag.strip() for each in tags for tag in each.split(",") if tag.strip())
