"""The `dnf` module, which is also `yum`."""

from __future__ import annotations

import re
from typing import Literal

from clusterctl.node.modules.packages.programs import local_package, scratch_folder
from clusterctl.node.modules.packages.redhat.dnf_choice import Plan
from clusterctl.node.modules.packages.redhat.dnf_program import Dnf, find_dnf
from clusterctl.node.modules.packages.redhat.rpm import RELATION, Rpm, installed_rpms
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_LISTS = {"installed": "--installed", "available": "--available", "updates": "--upgrades", "upgrades": "--upgrades"}


@module({"pkg": "name", "expire-cache": "update_cache"}, diff=True)
def dnf(
    task: Task,
    *,
    name: list[str] | None = None,
    state: Literal["present", "installed", "latest", "absent", "removed"] | None = None,
    list: str | None = None,  # noqa: A002
    update_cache: bool = False,
    update_only: bool = False,
    autoremove: bool = False,
    enablerepo: list[str] | None = None,
    disablerepo: list[str] | None = None,
    exclude: list[str] | None = None,
    disable_excludes: str | None = None,
    disable_gpg_check: bool = False,
    allow_downgrade: bool = False,
    allowerasing: bool = False,
    best: bool | None = None,
    nobest: bool | None = None,
    skip_broken: bool = False,
    install_weak_deps: bool = True,
    security: bool = False,
    bugfix: bool = False,
    cacheonly: bool = False,
    conf_file: str | None = None,
    releasever: str | None = None,
    sslverify: bool = True,
    validate_certs: bool = True,
    lock_timeout: int = 30,
    use_backend: Literal["auto", "dnf", "dnf4", "dnf5", "yum", "yum4"] = "auto",
) -> Result:
    """Install, upgrade and remove RPM packages.

    It runs the program dnf, and needs none of its Python libraries. While it waits for a lock it says who holds it.
    `state: latest` installs and upgrades in two transactions. It has run only with Debian's dnf 4: never on a Red Hat
    system, with dnf 5, with module streams, or with `security` and `bugfix`.
    """
    specs = [each.strip() for each in name or () if each.strip()]
    state = state or ("absent" if autoremove else "present")
    removing = state in ("absent", "removed")
    if (specs and list) or (best is not None and nobest is not None):
        raise Failed("give only one of 'name' and 'list', and only one of 'best' and 'nobest'")
    for spec in specs:
        if spec.startswith("-") or (" " in spec and not re.match(r"[@/(]", spec) and not RELATION.fullmatch(spec)):
            raise Failed(f"'{spec}' is not a package: give several as a list, or with commas between them")

    program, is_dnf5 = find_dnf(task, use_backend)
    settings = {
        "best": best if nobest is None else not nobest,
        "clean_requirements_on_remove": autoremove,
        "disable_excludes": disable_excludes,
        "install_weak_deps": install_weak_deps,
        "localpkg_gpgcheck": not disable_gpg_check,
        "sslverify": None if sslverify else False,
    }
    if skip_broken:
        settings.update({"skip_broken": True, "skip_unavailable": True} if is_dnf5 else {"strict": False})
    options = [f"--setopt={key}={value}" for key, value in settings.items() if value is not None]
    for option, values in {"disablerepo": disablerepo, "enablerepo": enablerepo, "exclude": exclude}.items():
        options += [f"--{option}={each.strip()}" for each in values or () if each.strip()]
    options += ["--nogpgcheck"] * disable_gpg_check + ["--cacheonly"] * cacheonly
    options += [f"--releasever={releasever}"] if releasever else []
    options += [f"--config={task.path(conf_file)}"] if conf_file else []
    manager = Dnf(task, program, is_dnf5, options, lock_timeout)
    if update_cache:
        manager.ask("--refresh", "makecache")
    if list:
        return {"changed": False, "results": _listing(manager, list)}

    plan = Plan(manager, installed_rpms(task), allow_downgrade, update_only)
    everything = state == "latest" and specs == ["*"]
    with scratch_folder() as folder:
        for number, spec in enumerate([] if everything else specs):
            if "://" in spec or spec.endswith(".rpm"):
                spec = str(local_package(task, spec, folder / f"{number}.rpm", validate_certs))
            if removing:
                plan.unwant(spec)
            else:
                plan.want(spec, latest=state == "latest")
        erasing = ["--allowerasing"] * allowerasing
        upgrade = ["upgrade", *erasing, *["--security"] * security, *["--bugfix"] * bugfix, *plan.upgrade]
        commands = [["install", *erasing, *plan.install]] if plan.install else []
        commands += [upgrade] if plan.upgrade or everything else []
        commands += [["remove", *plan.remove]] if plan.remove else []
        commands += [["autoremove"]] if autoremove and removing else []
        return _result(task, plan, *manager.change(commands, plan.installed))


def _result(task: Task, plan: Plan, installed: list[Rpm], removed: list[Rpm]) -> Result:
    lines = [*(f"Installed: {each}" for each in installed), *(f"Removed: {each}" for each in removed)]
    result = {"changed": bool(lines), "rc": 0, "results": [*plan.notes, *lines]}
    if task.diff and lines:
        before, after = ("".join(f"{each}\n" for each in side) for side in (removed, installed))
        result["diff"] = {"path": "packages", "before": before, "after": after}
    return result


def _listing(manager: Dnf, what: str) -> list[dict[str, str]]:
    if what.startswith("-"):
        raise Failed("'list' must be a package, or one of installed, updates, available and repos")
    if what in ("repos", "repositories"):
        return [{"repoid": line.split()[0], "state": "enabled"} for line in manager.ask("repolist").splitlines()[1:]]
    entries = []
    for arguments in [[_LISTS[what]]] if what in _LISTS else [["--installed", what], [what]]:
        is_installed = "--installed" in arguments
        for package, repo in manager.query(*arguments):
            envra = f"{package.epoch}:{package.name}-{package.version}-{package.release}.{package.arch}"
            where = {"repo": repo, "yumstate": "installed" if is_installed else "available"}
            entries.append({**package._asdict(), "envra": envra, "nevra": envra, **where})
    return entries
