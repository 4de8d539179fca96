from __future__ import annotations

import time
from typing import Literal

from clusterctl.node.modules.packages.debian import apt_packages
from clusterctl.node.modules.packages.debian.apt_choice import NoSuchVersion, Wanted
from clusterctl.node.modules.packages.debian.apt_get import AptGet, has_lists, lists_updated_at
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_ALIASES = {
    "allow-downgrade": "allow_downgrade",
    "allow-downgrades": "allow_downgrade",
    "allow_downgrades": "allow_downgrade",
    "allow-unauthenticated": "allow_unauthenticated",
    "default-release": "default_release",
    "install-recommends": "install_recommends",
    "package": "name",
    "pkg": "name",
    "update-cache": "update_cache",
}


@module(_ALIASES, diff=True)
def apt(
    task: Task,
    *,
    name: list[str] | None = None,
    state: Literal["present", "absent", "latest", "build-dep", "fixed"] = "present",
    deb: str | None = None,
    upgrade: Literal["no", "yes", "safe", "full", "dist"] = "no",
    update_cache: bool | None = None,
    cache_valid_time: int = 0,
    update_cache_retries: int = 5,
    update_cache_retry_max_delay: int = 12,
    autoremove: bool = False,
    autoclean: bool = False,
    clean: bool = False,
    purge: bool = False,
    only_upgrade: bool = False,
    default_release: str | None = None,
    install_recommends: bool | None = None,
    dpkg_options: str = "force-confdef,force-confold",
    allow_downgrade: bool = False,
    allow_change_held_packages: bool = False,
    allow_unauthenticated: bool = False,
    fail_on_autoremove: bool = False,
    force: bool = False,
    force_apt_get: bool = False,
    policy_rc_d: int | None = None,
    lock_timeout: int = 60,
) -> Result:
    """Install, upgrade and remove Debian packages.

    It needs no python3-apt, and always uses apt-get, never aptitude, as if `force_apt_get` were set. While it waits for
    a lock it says who holds it. apt-get installs a `deb` too, and removes nothing for it without `force`.
    Check mode does not run `clean`.
    """
    if sum((name is not None, deb is not None, upgrade != "no")) > 1:
        raise Failed("give only one of 'name', 'deb' and 'upgrade'")
    if deb is not None and state != "present":
        raise Failed("'deb' can only be installed: to remove its package, give that as 'name'")
    names = [Wanted.parse(each) for each in name or () if each.strip()]
    if state == "latest" and Wanted("*") in names:
        if len(names) > 1:
            raise Failed("'*' upgrades everything, so install the other packages in a task of their own")
        names, upgrade = [], "safe"

    release = [f"--target-release={default_release}"] if default_release else []
    flags = {
        "--allow-change-held-packages": allow_change_held_packages or force,
        "--allow-downgrades": allow_downgrade or force,
        "--allow-remove-essential": force,
        "--allow-unauthenticated": allow_unauthenticated or force,
        "--auto-remove": autoremove and state != "build-dep",
        "--install-recommends": install_recommends is True,
        "--no-install-recommends": install_recommends is False,
        "--no-remove": fail_on_autoremove and state != "absent",
        "--purge": purge and (state == "absent" or autoremove),
    }
    options = [*release, *(flag for flag, is_set in flags.items() if is_set)]
    options += [f"-oDpkg::Options::=--{each.strip()}" for each in dpkg_options.split(",") if each.strip()]
    apt_get, plain = AptGet(task, lock_timeout, tuple(options), policy_rc_d), AptGet(task, lock_timeout)

    # Without packages to work on, Ansible does only the first of these that is asked for.
    maintenance = {"clean": clean, "update_cache": update_cache or cache_valid_time, "autoclean": autoclean}
    asked = [] if names or deb or upgrade != "no" else [key for key, value in maintenance.items() if value]
    undone = [*asked, *["autoremove"] * autoremove][1:] if asked else ["autoclean"] * autoclean
    warnings = [f"'{each}' has no effect here, as in Ansible: give it a task of its own" for each in undone]
    notes = {"warnings": warnings} if warnings else {}
    if clean:
        cleaned = plain.change("clean")
        if asked:
            return {**cleaned, "changed": True, **notes}
    updated = False
    # A new image has a new folder of lists, with nothing in it.
    is_stale = time.time() - lists_updated_at() >= cache_valid_time or (names and not has_lists())
    if (update_cache or cache_valid_time) and is_stale:
        before = lists_updated_at()
        if not task.check:
            plain.update(update_cache_retries, update_cache_retry_max_delay)
        updated = task.check or lists_updated_at() != before
    cache = {"cache_updated": updated, "cache_update_time": int(lists_updated_at())}

    if upgrade != "no":
        command = ["dist-upgrade"] if upgrade in ("dist", "full") else ["upgrade", "--with-new-pkgs"]
        return {**apt_get.change(*command), **notes}
    if deb is not None:
        extra = ["--no-remove"] * (not force) + ["--no-install-recommends"] * (not install_recommends)
        return {**apt_packages.install_files(apt_get, deb.split(","), allow_downgrade or force, extra), **notes}
    if asked:
        return {**(plain.change("autoclean") if asked[0] == "autoclean" else {"changed": updated, **cache}), **notes}
    if autoremove and not names:
        return apt_get.change("autoremove")
    if state == "absent":
        return {**apt_packages.remove(apt_get, names, purge), **notes}
    try:
        if state == "build-dep":
            return {**apt_packages.install_build_dependencies(apt_get, names), **cache, **notes}
        return {**apt_packages.install(apt_get, names, state, only_upgrade, release), **cache, **notes}
    except Failed as failure:
        if "rc" in failure.values or isinstance(failure, NoSuchVersion):
            failure.values.update(cache)
        raise
