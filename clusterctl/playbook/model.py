"""A playbook as loaded. Roles and blocks are gone by now: each task carries what it inherited from them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.errors import Place
from clusterctl.playbook.catalogue import Module

Condition = Text | bool


@dataclass(frozen=True)
class Role:
    name: str
    folder: Path
    defaults: dict[str, Any]
    vars: dict[str, Any]


@dataclass(frozen=True)
class Inherited:
    """The keywords that a play, role, block or import hands down."""

    folders: tuple[Path, ...]  # Where relative file names are looked up, nearest first.
    role: Role | None = None
    when: tuple[Condition, ...] = ()
    tags: frozenset[str] = frozenset()
    vars: dict[str, Any] = field(default_factory=dict)
    environment: tuple[Any, ...] = ()
    become: Any = False
    become_user: Any = "root"
    check_mode: Any = None
    delegate_to: Any = None
    ignore_errors: Any = False
    no_log: Any = False
    run_once: Any = False


@dataclass(frozen=True)
class Task:
    name: str
    place: Place
    module: Module
    arguments: dict[str, Any]
    keywords: Inherited
    loop: Any = None
    register: str | None = None
    notify: tuple[str, ...] = ()
    changed_when: tuple[Condition, ...] = ()
    failed_when: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class Play:
    hosts: str
    place: Place
    folder: Path
    vars: dict[str, Any]
    roles: tuple[Role, ...]
    sections: tuple[tuple[Task, ...], ...]  # Handlers run after each.
    handlers: tuple[Task, ...]

    def tags(self) -> set[str]:
        return {tag for section in self.sections for task in section for tag in task.keywords.tags}


def is_selected(tags: frozenset[str], only: frozenset[str], skip: frozenset[str]) -> bool:
    kind = {"tagged" if tags else "untagged", "all"}
    wanted = "always" in tags or tags & only or ("never" not in tags and kind & (only or {"all"}))
    skipped = tags & skip or (kind & skip and not ("all" in skip and "always" in tags))
    return bool(wanted and not skipped)
