"""A playbook as loaded: a tree of steps, in which each task carries what it inherited."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clusterctl.documents.values import Table, Text
from clusterctl.errors import BadInput, Place
from clusterctl.playbook.catalogue import Module

Condition = Text | bool

GATHERING_TASK = "Gathering Facts"


@dataclass(frozen=True, eq=False)
class Role:
    name: str
    folder: Path
    defaults: dict[str, Any]
    vars: dict[str, Any]
    dependencies: tuple[tuple["Role", Table], ...]  # Each with its entry in meta/main.yml.
    allows_duplicates: bool

    @functools.cached_property
    def all_defaults(self) -> dict[str, Any]:
        return merged(*(role.all_defaults for role, _ in self.dependencies), self.defaults)

    @functools.cached_property
    def all_vars(self) -> dict[str, Any]:
        return merged(*(role.all_vars for role, _ in self.dependencies), self.vars)


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """The last one wins."""
    whole: dict[str, Any] = {}
    for layer in layers:
        whole.update(layer)
    return whole


@dataclass(frozen=True)
class Inherited:
    """What a play, role, block or import hands down."""

    playbook_folder: Path
    files: tuple[Path, ...] = ()  # The task files that led here, outermost first.
    roles: tuple[Role, ...] = ()  # Likewise.
    including_roles: tuple[Role, ...] = ()  # Those of them that led here by a task, not by a dependency.
    when: tuple[Condition, ...] = ()
    tags: frozenset[str] = frozenset()
    environment: tuple[Any, ...] = ()
    module_defaults: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # Those that the nearest one decides, as written.
    role_defaults: dict[str, Any] = field(default_factory=dict)
    role_vars: dict[str, Any] = field(default_factory=dict)
    vars: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)  # Of roles and includes. They outrank set_fact.

    @functools.cached_property
    def folders(self) -> tuple[Path, ...]:
        """Where relative file names are looked up, nearest first."""
        nearest = [*(role.folder for role in reversed(self.roles)), *(file.parent for file in self.files[-1:])]
        return tuple(dict.fromkeys([*nearest, self.playbook_folder]))


@dataclass(frozen=True)
class Loop:
    items: Any
    lookup: str | None = None  # Of `with_NAME`.
    control: dict[str, Any] = field(default_factory=dict)
    break_when: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class Retry:
    until: tuple[Condition, ...]
    retries: Any
    delay: Any


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    place: Place
    module: Module
    keywords: Inherited
    arguments: dict[str, Any] = field(default_factory=dict)
    argument_templates: tuple[Text, ...] = ()  # Each gives a whole mapping of arguments.
    loop: Loop | None = None
    retry: Retry | None = None
    register: str | None = None
    listen: tuple[str, ...] = ()
    changed_when: tuple[Condition, ...] = ()
    failed_when: tuple[Condition, ...] = ()
    time_limit: Any = None  # `async`
    poll: Any = None
    outer: Inherited | None = None  # An include's tasks inherit from around it, and not from it.
    refusal: BadInput | None = None  # Why it cannot run, should it be reached.

    def handler_names(self, name: str) -> list[str]:
        """What `notify` can call it, given its rendered name."""
        return [name, *(f"{role.name} : {name}" for role in self.keywords.roles[-1:])]


@dataclass(frozen=True)
class Block:
    steps: tuple["Step", ...]
    rescue: tuple["Step", ...] = ()
    always: tuple["Step", ...] = ()


@dataclass(frozen=True)
class RoleRun:
    steps: tuple["Step", ...]
    identity: str  # A node runs equal ones only once in a play,
    repeats: bool  # unless this is set.


Step = Task | Block | RoleRun


@dataclass(frozen=True)
class Play:
    name: str
    hosts: Any
    place: Place
    keywords: Inherited
    vars: dict[str, Any]
    vars_files: tuple[tuple[Text, ...], ...]  # Of each, the first that exists.
    roles: tuple[Role, ...]  # Those whose variables the whole play sees.
    steps: tuple[Step, ...]
    handlers: tuple[Task, ...]
    schedule: dict[str, Any]  # serial, order, strategy and max_fail_percentage, as written.
    configured_variables: dict[str, Any]  # From Ansible's settings. Any other of the same name outranks them.


def tasks_in(steps: tuple[Step, ...]) -> list[Task]:
    found = []
    for step in steps:
        if isinstance(step, Task):
            found.append(step)
        else:
            found += tasks_in(step.steps + step.rescue + step.always if isinstance(step, Block) else step.steps)
    return found


def is_selected(tags: frozenset[str], only: frozenset[str], skip: frozenset[str]) -> bool:
    kind = {"tagged" if tags else "untagged", "all"}
    wanted = "always" in tags or tags & only or ("never" not in tags and kind & (only or {"all"}))
    skipped = tags & skip or (kind & skip and not ("all" in skip and "always" in tags))
    return bool(wanted and not skipped)
