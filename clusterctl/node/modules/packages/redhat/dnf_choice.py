"""Which commands dnf has to be given, for what a task names and what is installed."""

from __future__ import annotations

from dataclasses import dataclass, field

from clusterctl.node.modules.packages.redhat.dnf_program import Dnf
from clusterctl.node.modules.packages.redhat.rpm import RELATION, Rpm, is_provided, rpm_in_file


@dataclass
class Plan:
    dnf: Dnf
    installed: list[Rpm]
    allow_downgrade: bool
    update_only: bool
    install: list[str] = field(default_factory=list)
    upgrade: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Worded as Ansible's, since playbooks search `results`.

    def want(self, spec: str, latest: bool) -> None:
        if spec.startswith("@"):
            self._want_group(spec, latest)
        elif spec.endswith(".rpm"):
            self._want_file(spec)
        elif self._has(spec):
            # `dnf install` would upgrade it, so what is there is never passed to that.
            self.upgrade += [spec] * latest
            self.install += [] if self.update_only else self._missing_matches(spec)
        else:
            related = [each for each in self.installed if each.may_be_another_version_of(spec)]
            self._want_one_of(spec, self.dnf.offers(spec) if related else [])

    def unwant(self, spec: str) -> None:
        spec = str(rpm_in_file(self.dnf.task, spec)) if spec.endswith(".rpm") else spec
        if spec.startswith("@") or self._has(spec):
            self.remove.append(spec)
        else:
            self.notes.append(f"No match for argument: {spec}")

    def _has(self, spec: str) -> bool:
        if any(each.is_named(spec) for each in self.installed):
            return True
        return not RELATION.fullmatch(spec) and is_provided(self.dnf.task, spec)

    def _missing_matches(self, spec: str) -> list[str]:
        if not any(character in spec for character in "*?["):
            return []
        names = {each.name for each in self.installed}
        return [spec] if any(each.name not in names for each in self.dnf.offers(spec)) else []

    def _want_group(self, spec: str, latest: bool) -> None:
        if not self.update_only:
            self.install.append(spec)
            self.notes.append(f"Group {spec[1:]} installed.")
        # dnf refuses to upgrade a group that check mode has only pretended to install.
        if latest and (self.update_only or not self.dnf.task.check):
            self.upgrade.append(spec)

    def _want_file(self, path: str) -> None:
        package = rpm_in_file(self.dnf.task, path)
        if package not in self.installed:
            self._want_one_of(path, [package])

    def _want_one_of(self, spec: str, offers: list[Rpm]) -> None:
        is_downgrade = offers and all(any(old.is_newer_than(new) for old in self.installed) for new in offers)
        if self.update_only and not any(old.name == new.name for old in self.installed for new in offers):
            self.notes.append(f"Packages providing {spec} not installed due to update_only specified")
        elif self.allow_downgrade or not is_downgrade:
            self.install.append(spec)
