from __future__ import annotations

import os
from typing import Any, Literal

from clusterctl.node.modules.administration import find_program
from clusterctl.node.modules.packages.debian.apt import apt
from clusterctl.node.modules.packages.redhat.dnf import dnf
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_MANAGERS = {"apt": "apt", "dnf": "dnf", "dnf4": "dnf", "dnf5": "dnf", "yum": "dnf"}
_OWN_STATES = {"apt": ("build-dep", "fixed"), "dnf": ("installed", "removed")}


@module({"pkg": "name", "update-cache": "update_cache"}, diff=True)
def package(
    task: Task,
    *,
    name: list[str] | None = None,
    state: Literal["present", "absent", "latest", "installed", "removed", "build-dep", "fixed"] | None = None,
    use: str = "auto",
    update_cache: bool | None = None,
    autoremove: bool | None = None,
    allow_downgrade: bool | None = None,
    lock_timeout: int | None = None,
    allow_change_held_packages: bool | None = None,
    allow_unauthenticated: bool | None = None,
    cache_valid_time: int | None = None,
    default_release: str | None = None,
    dpkg_options: str | None = None,
    force: bool | None = None,
    force_apt_get: bool | None = None,
    install_recommends: bool | None = None,
    only_upgrade: bool | None = None,
    policy_rc_d: int | None = None,
    purge: bool | None = None,
    allowerasing: bool | None = None,
    disable_excludes: str | None = None,
    disable_gpg_check: bool | None = None,
    disablerepo: list[str] | None = None,
    enablerepo: list[str] | None = None,
    exclude: list[str] | None = None,
    install_weak_deps: bool | None = None,
    nobest: bool | None = None,
    skip_broken: bool | None = None,
    update_only: bool | None = None,
    use_backend: Literal["auto", "dnf", "dnf4", "dnf5", "yum", "yum4"] | None = None,
) -> Result:
    """Install, upgrade and remove packages with `apt` or `dnf`, whichever the node has.

    The node itself is looked at, and not the fact `pkg_mgr`, unless `use` or `ansible_package_use` says. Of
    those modules' parameters, it passes on the ones listed here.
    """
    given = {key: value for key, value in locals().items() if key not in ("task", "use") and value is not None}
    use = _detect(task) if use == "auto" else use.rpartition(".")[2]
    if not (manager := _MANAGERS.get(use)):
        raise Failed(f"'use' must be one of auto, {', '.join(_MANAGERS)}")
    if use in ("dnf4", "dnf5"):
        given.setdefault("use_backend", use)
    function: Any = {"apt": apt, "dnf": dnf}[manager]
    foreign = [f"'{key}'" for key in given if key not in function.__kwdefaults__]
    foreign += [f"'state: {state}'" for other, states in _OWN_STATES.items() if other != manager and state in states]
    if foreign:
        raise Failed(f"this node has {manager}, which does not take {' or '.join(foreign)}")
    result: Result = function(task, **given)
    return result


def _detect(task: Task) -> str:
    if os.path.exists("/etc/debian_version"):
        return "apt"
    if find_program(task, "dnf") or find_program(task, "dnf5"):
        return "dnf"
    raise Failed("this node has neither apt nor dnf, and no other package manager is supported")
