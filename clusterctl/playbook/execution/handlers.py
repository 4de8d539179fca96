"""A running play's handlers, and what each node has notified."""

from collections import defaultdict
from collections.abc import Iterable

from clusterctl.errors import BadInput, ClusterctlError, suggest
from clusterctl.playbook.model import Task
from clusterctl.templating.scope import Scope, is_template


class Handlers:
    """A topic is matched to its handlers at the flush, since a role included before that may bring more."""

    def __init__(self, handlers: Iterable[Task]) -> None:
        self._loaded: dict[str, Task] = {}
        self._topics: defaultdict[str, dict[str, Scope]] = defaultdict(dict)
        self._due: defaultdict[str, set[str]] = defaultdict(set)
        self.add(handlers)

    def add(self, handlers: Iterable[Task]) -> None:
        """A role that is used again brings the same handlers, which then count as the latest."""
        for handler in handlers:
            self._loaded.pop(_identity(handler), None)
            self._loaded[_identity(handler)] = handler

    def in_order(self) -> list[Task]:
        return list(self._loaded.values()) if any(self._topics.values()) or any(self._due.values()) else []

    def notify(self, topic: str, node: str, scope: Scope) -> None:
        if topic not in self._topics[node] and not self._called_by(topic, scope):
            names = (_name(handler, scope) for handler in self._loaded.values())
            raise BadInput(f"there is no handler called '{topic}'", suggest(topic, names))
        self._topics[node][topic] = scope

    def take(self, handler: Task, node: str) -> bool:
        """Whether the handler is due on the node. It no longer is."""
        is_due = _identity(handler) in self._due_on(node)
        self._due[node].discard(_identity(handler))
        return is_due

    def never_run(self, node: str) -> list[str]:
        return [str(handler.name) for identity, handler in self._loaded.items() if identity in self._due_on(node)]

    def _due_on(self, node: str) -> set[str]:
        for topic, scope in self._topics.pop(node, {}).items():
            self._due[node] |= set(map(_identity, self._called_by(topic, scope)))
        return self._due[node]

    def _called_by(self, topic: str, scope: Scope) -> list[Task]:
        """Of handlers with one name, only one counts: the first in the last file that has any."""
        files = {handler.place.file: at for at, handler in enumerate(self._loaded.values())}
        ranked = sorted(self._loaded.values(), key=lambda handler: -files[handler.place.file])
        names = {handler: _name(handler, scope) for handler in reversed(ranked)}
        called = [handler for handler, name in names.items() if topic in handler.handler_names(name)][-1:]
        listeners = {_listener_key(each, name): each for each, name in names.items() if topic in each.listen}
        return [*called, *listeners.values()]


def _identity(handler: Task) -> str:
    return f"{handler.place} {handler.name} {handler.arguments}"


def _listener_key(handler: Task, name: str) -> object:
    return handler if name == handler.module.name else name  # One that has no name is like no other.


def _name(handler: Task, scope: Scope) -> str:
    if not is_template(handler.name):
        return str(handler.name)
    keywords = handler.keywords
    try:
        own = {name: value for name, value in keywords.role_defaults.items() if name not in scope}
        return str(scope.with_variables(own | keywords.role_vars | keywords.vars).resolve(handler.name))
    except ClusterctlError:
        return str(handler.name)
