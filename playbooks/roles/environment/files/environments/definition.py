"""From what a user wrote to the steps that make an environment."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Callable

from environments import requirement_files
from environments.fields import Fields, folder_name, suggestion
from environments.logins import without_logins
from environments.model import Checkout, Definition, Problem, Step, digest, package_name
from environments.torch_builds import ON_PYPI, REQUIREMENT

KEYS = (
    *("kind", "python", "system_packages", "conda_packages", "conda_channels", "packages", "requirements"),
    *("packages_without_deps", "packages_without_isolation", "checkouts", "env", "source", "pip_args", "source_only"),
)
_CHECKOUT_KEYS = ("name", "repo", "commit", "submodules", "build", "env")
_KINDS = ("venv", "conda")
_FAMILIES = ("Debian", "RedHat")


def define(name: str, fields: Fields, beside: Path, settings: Fields, logins: list[str], build: str) -> Definition:
    """`beside` is what `requirements` are relative to. Passwords in URLs are moved to `logins`. `build` is torch's."""

    def public(words: list[str]) -> list[str]:
        return [without_logins(word, logins) for word in words]

    kind = fields.text("kind", "venv")
    if kind not in _KINDS:
        raise fields.problem("kind", f"there is no kind '{kind}'. {suggestion(kind, _KINDS)}")
    files: dict[str, str] = {}
    try:
        listed = [requirement_files.gather(beside / Path(each).expanduser(), files) for each in _paths(fields)]
    except Problem as problem:
        raise fields.problem("requirements", str(problem)) from None
    files = dict(zip(files, public(list(files.values()))))
    packages = public(fields.names("packages"))
    pip_args = settings.words("clusterctl_pip_args") + fields.words("pip_args")
    if build != ON_PYPI and REQUIREMENT in packages:
        packages = [f"{each}+{build}" if each == REQUIREMENT else each for each in packages]
        pip_args += ["--extra-index-url", f"{settings.text('clusterctl_torch_index').rstrip('/')}/{build}"]
    env, source, specs = fields.variables("env"), _paths(fields, "source"), _conda_specs(fields, kind)
    channels = public(fields.names("conda_channels")) or ["conda-forge"]

    steps: list[Step] = []
    key = digest(kind, specs, env, source, files)
    for options, wanted in (
        ([], packages + [word for each in listed for word in ("-r", each)]),
        (["--no-deps"], public(fields.names("packages_without_deps"))),
        # A cached wheel may have been built against another torch.
        (["--no-build-isolation", "--no-cache-dir"], public(fields.names("packages_without_isolation"))),
    ):
        if wanted:
            key = digest(key, options, wanted)
            steps.append(Step(key=key, argv=["pip", "install", *options, *wanted], env=env, checkout=""))
    checkouts = _checkouts(fields, key, steps, public)

    named = {package_name(word) for step in steps for word in step["argv"]}
    named |= {package_name(line) for text in files.values() for line in text.splitlines()}
    everywhere = [each for each in settings.names("clusterctl_source_only") if package_name(each) in named]
    return Definition(
        name=name,
        fingerprint=digest(
            key, [step["key"] for step in steps], [(each["name"], each["commit"]) for each in checkouts]
        ),
        kind=kind,
        python="" if kind == "conda" else fields.text("python", settings.text("clusterctl_python")),
        system_packages=_system_packages(fields),
        conda_specs=specs,
        conda_channels=channels,
        packages=packages,
        files=files,
        checkouts=checkouts,
        steps=steps,
        env=env,
        source=source,
        pip_args=public(pip_args),
        source_only=sorted(set(map(package_name, everywhere + fields.names("source_only")))),
    )


def _paths(fields: Fields, key: str = "requirements") -> list[str]:
    return [fields.text(key)] if isinstance(fields.values.get(key), str) else fields.words(key)


def _conda_specs(fields: Fields, kind: str) -> list[str]:
    python = fields.text("python")
    is_version = re.fullmatch(r"\d+(\.\d+){0,2}", python)
    if kind == "venv":
        if is_version:
            raise fields.problem("python", f"a venv takes an interpreter, such as python{python}. Or set kind: conda.")
        for key in filter(fields.values.get, ("conda_packages", "conda_channels")):
            raise fields.problem(key, "this needs kind: conda")
        return []
    if python and not is_version:
        raise fields.problem("python", f'conda takes a version, such as "3.10", and not {python}')
    return [f"python={python}" if python else "python", "pip", *fields.names("conda_packages")]


def _system_packages(fields: Fields) -> dict[str, list[str]]:
    if not isinstance(fields.values.get("system_packages"), dict):
        return {family: fields.names("system_packages") for family in _FAMILIES}
    by_family = fields.within("system_packages", _FAMILIES)
    return {family: by_family.names(family) for family in _FAMILIES}


def _checkouts(
    fields: Fields, packages_key: str, steps: list[Step], public: Callable[[list[str]], list[str]]
) -> list[Checkout]:
    """Their builds are added to `steps`."""
    checkouts: list[Checkout] = []
    for number, values in enumerate(fields.entries("checkouts")):
        own = Fields(values, f"{fields.places['checkouts']}[{number}]", _CHECKOUT_KEYS)
        (repo,), commit = public([own.text("repo")]), own.text("commit").lower()
        if not repo or repo.startswith("-"):
            raise own.problem("repo", "a checkout needs the address of its repository as 'repo'")
        if not re.fullmatch(r"[0-9a-f]{40}", commit):
            fix = f"`git ls-remote {repo}` lists those of its branches and tags."
            raise own.problem("commit", f"a checkout needs all 40 digits of a 'commit'. {fix}")
        usual_name = re.sub(r"\.git$", "", re.split("[/:]", repo.rstrip("/"))[-1])
        name = folder_name(own.text("name", usual_name), own.place)
        if any(each["name"] == name for each in checkouts):
            raise own.problem("name", f"two checkouts are called '{name}'. Give one another 'name'.")
        checkouts.append(Checkout(name=name, repo=repo, commit=commit, submodules=own.flag("submodules", True)))
        env = {**fields.variables("env"), **own.variables("env")}
        key = digest(packages_key, name, commit, own.flag("submodules", True), env)
        for argv in map(public, own.commands("build")):
            key = digest(key, argv)
            steps.append(Step(key=key, argv=argv, env=env, checkout=name))
    return checkouts
