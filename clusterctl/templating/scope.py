"""A playbook's variables, whose values may themselves be templates, resolved when they are asked for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.documents.vault import Sealed, Vault
from clusterctl.errors import BadInput, Place
from clusterctl.templating.effort import EFFORT
from clusterctl.templating.errors import UndefinedVariable, explained
from clusterctl.templating.header import has_header
from clusterctl.templating.lazy import LazyDict, LazyList, LazyView, View
from clusterctl.templating.markers import OMIT, postponed
from clusterctl.templating.plain import SCALARS, plain
from clusterctl.templating.watchdog import SECONDS_AN_ITEM, allow_for_input, allow_for_node, limited, unmetered

__all__ = ["OMIT", "Scope", "UndefinedVariable", "is_template"]


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text or has_header(text)


class _Overlay(Mapping[str, Any]):
    """A ChainMap would do, but takes five times as long to say that a name is not there, as most are not."""

    def __init__(self, upper: Mapping[str, Any], lower: Mapping[str, Any]) -> None:
        self._upper = upper
        self._lower = lower

    def __getitem__(self, name: str) -> Any:
        return self._upper[name] if name in self._upper else self._lower[name]

    def __contains__(self, name: object) -> bool:
        return name in self._upper or name in self._lower

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys((*self._lower, *self._upper)))

    def __len__(self) -> int:
        return len({*self._lower, *self._upper})


@dataclass(eq=False, repr=False)
class Scope(View):
    """The two functions turn a template, or a file of one, into its value in a scope. That may be lazy inside."""

    _stored: Mapping[str, Any]
    _render: Callable[[Text, "Scope"], Any]
    evaluate_file: Callable[..., Any]
    vault: Vault

    def with_variables(self, extra: Mapping[str, Any]) -> "Scope":
        return Scope(_Overlay(extra, self._stored), self._render, self.evaluate_file, self.vault)

    def resolve(self, value: Any) -> Any:
        """Ordinary data. Items that are `omit` are left out; if the value itself is, that gives OMIT.

        Only the outermost keys are templates, as those of `set_fact` are.
        """
        if type(value) in SCALARS:
            return value
        if isinstance(value, dict):
            return {self._key(key): item for key in value if (item := self._resolve(value[key], key)) is not OMIT}
        return self._resolve(value, "")

    def _key(self, written: Any) -> Any:
        if isinstance(key := self.resolve(written), dict | list):
            raise BadInput(
                "a key gives a list or a mapping", "Make it a single value.", getattr(written, "place", None)
            )
        return key

    def _resolve(self, value: Any, name: Any) -> Any:
        if isinstance(value, Text) and not is_template(value):
            return str(value)
        return self.finish(lambda: self.unfold(value, name), value, getattr(value, "place", None))

    def finish(self, work: Callable[[], Any], written: object, place: Place | None) -> Any:
        """What the work on something written gives as ordinary data, or else an error for people."""
        try:
            return limited(lambda: plain(work()), written, place)
        except Exception as raised:  # A user's expression can raise anything.
            error = explained(raised, place)
        if isinstance(error, UndefinedVariable) and error.name and not error.fix and not EFFORT.depth:
            error.fix = self._advice(error.name)
        elif isinstance(error, UndefinedVariable) and "no attribute 'ansible_" in error.problem and not error.fix:
            error.fix = "A node has facts only if this run gathered them there, which --limit may have prevented."
        raise error from None

    def _advice(self, name: str) -> str:
        if name.startswith("ansible_") and not self._stored.get("ansible_facts"):
            return "No facts have been gathered on this node."
        near = "".join(f"Did you mean '{each}'? " for each in get_close_matches(name, list(map(str, self)), n=1))
        return f"{near}Set it under 'vars' or with -e."

    def unfold(self, value: Any, name: Any = "") -> Any:
        """One level of a stored value, for an expression. An error waits in a marker until the value is used."""
        if type(value) in SCALARS or isinstance(value, LazyDict | LazyList | LazyView):
            return value
        try:
            if isinstance(value, Text):
                return self._rendered(value, name) if is_template(value) else str(value)
            if isinstance(value, Sealed):
                with unmetered():
                    return self.vault.unseal(value)
        except BadInput as error:
            return postponed(error)
        if isinstance(value, dict | list) and len(value) > 100:
            allow_for_input(len(value) * SECONDS_AN_ITEM)
        if isinstance(value, dict):
            return LazyDict(value, self.unfold)
        if isinstance(value, list | tuple | set):
            return LazyList(value, self.unfold)
        if isinstance(value, Scope):
            allow_for_node(name)
            return value.view()
        return LazyView(value, self.unfold) if isinstance(value, Mapping) else value

    def view(self) -> LazyView:
        """The variables for one run of one template."""
        return LazyView(self._stored, self.unfold)

    def _rendered(self, text: Text, name: Any) -> Any:
        key = id(text), id(self)
        EFFORT.begin(key, str(name), text.place)
        try:
            return self._render(text, self)
        except Exception as error:
            raise explained(error, text.place) from None
        finally:
            EFFORT.end(key)

    def __getitem__(self, name: str) -> Any:
        return self._resolve(self._stored[name], name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._stored else default

    def place_of(self, name: str) -> Place | None:
        """Where its value was written, if that is known."""
        return getattr(self._stored[name], "place", None)
