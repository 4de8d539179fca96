"""A running play's handlers, and the nodes that have notified each."""

from collections.abc import Iterable

from clusterctl.errors import BadInput, ClusterctlError, suggest
from clusterctl.playbook.model import Task
from clusterctl.templating.scope import Scope


def answers_to(handler: Task, name: str) -> list[str]:
    return [name, *(f"{role.name} : {name}" for role in handler.keywords.roles[-1:])]


class Handlers:
    def __init__(self, handlers: Iterable[Task]) -> None:
        self.in_order: list[Task] = []
        self._notified: dict[Task, set[str]] = {}
        self.add(handlers)

    def add(self, handlers: Iterable[Task]) -> None:
        """A role that is used again brings the same handlers, with newer variables."""
        for handler in handlers:
            at = next((at for at, each in enumerate(self.in_order) if _is_same(each, handler)), len(self.in_order))
            self._notified[handler] = self._notified.pop(self.in_order[at]) if self.in_order[at:] else set()
            self.in_order[at : at + 1] = [handler]

    def notify(self, topic: str, node: str, scope: Scope) -> None:
        """Of handlers with one name, only one counts: the first in the last file that has any."""
        files = {handler.place.file: at for at, handler in enumerate(self.in_order)}
        ranked = sorted(self.in_order, key=lambda handler: -files[handler.place.file])
        names = {handler: _name(handler, scope) for handler in reversed(ranked)}
        called = [handler for handler, name in names.items() if topic in answers_to(handler, name)][-1:]
        listeners = {_listener_key(each, name): each for each, name in names.items() if topic in each.listen}
        if not called and not listeners:
            raise BadInput(f"there is no handler called '{topic}'", suggest(topic, names.values()))
        for handler in (*called, *listeners.values()):
            self._notified[handler].add(node)

    def take(self, handler: Task, nodes: Iterable[str]) -> set[str]:
        """Those of the nodes for which the handler is due. It no longer is."""
        due = self._notified[handler].intersection(nodes)
        self._notified[handler] -= due
        return due

    def any_due(self) -> bool:
        return any(self._notified.values())


def _is_same(one: Task, other: Task) -> bool:
    return (one.place, one.name, one.arguments) == (other.place, other.name, other.arguments)


def _listener_key(handler: Task, name: str) -> object:
    return handler if name == handler.module.name else name  # One that has no name is like no other.


def _name(handler: Task, scope: Scope) -> str:
    keywords = handler.keywords
    try:
        own = {name: value for name, value in keywords.role_defaults.items() if name not in scope}
        return str(scope.with_variables(own | keywords.role_vars | keywords.vars).resolve(handler.name))
    except ClusterctlError:
        return str(handler.name)
