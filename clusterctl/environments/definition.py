"""From what a user wrote to the steps that make an environment."""

import re
from collections.abc import Callable
from pathlib import Path

from clusterctl.documents.fields import truth
from clusterctl.documents.text import UNDECODABLE, decode_text
from clusterctl.environments.section import Section, folder_name
from clusterctl.environments.torch_builds import ON_PYPI
from clusterctl.errors import Place, suggest
from clusterctl.node.environments import requirement_files
from clusterctl.node.environments.credentials import without_logins
from clusterctl.node.environments.model import TORCH_REQUIREMENT, Checkout, Definition, Step, digest
from clusterctl.node.modules.packages.requirements import project_of
from clusterctl.node.refusal import Refusal, describe_os_error

KEYS = (
    *("kind", "python", "system_packages", "conda_packages", "conda_channels", "packages", "requirements"),
    *("packages_without_deps", "packages_without_isolation", "checkouts", "env", "source", "pip_args", "source_only"),
)
_CHECKOUT_KEYS = ("name", "repo", "commit", "submodules", "build", "env")
_KINDS = ("venv", "conda")
_FAMILIES = ("Debian", "RedHat")


def define(name: str, section: Section, beside: Path, settings: Section, logins: list[str], build: str) -> Definition:
    """`beside` is what `requirements` are relative to. Passwords in URLs are moved to `logins`. `build` is torch's."""

    def public(words: list[str]) -> list[str]:
        return [without_logins(word, logins) for word in words]

    kind = section.string("kind", "venv")
    if kind not in _KINDS:
        raise section.problem("kind", f"there is no kind '{kind}'. {suggest(kind, _KINDS)}")
    listed, files = _requirements(section, beside)
    files = {file: without_logins(text, logins) for file, text in files.items()}
    packages = public(section.names("packages"))
    pip_args = settings.words("clusterctl_pip_args") + section.words("pip_args")
    if build != ON_PYPI and TORCH_REQUIREMENT in packages:
        packages = [f"{each}+{build}" if each == TORCH_REQUIREMENT else each for each in packages]
        pip_args += ["--extra-index-url", f"{settings.string('clusterctl_torch_index').rstrip('/')}/{build}"]
    env, source, specs = section.variables("env"), section.strings("source"), _conda_specs(section, kind)
    channels = public(section.names("conda_channels")) or ["conda-forge"]

    steps: list[Step] = []
    key = digest(kind, specs, env, source, files)
    for options, wanted in (
        ([], packages + [word for each in listed for word in ("-r", each)]),
        (["--no-deps"], public(section.names("packages_without_deps"))),
        # A cached wheel may have been built against another torch.
        (["--no-build-isolation", "--no-cache-dir"], public(section.names("packages_without_isolation"))),
    ):
        if wanted:
            key = digest(key, options, wanted)
            steps.append(Step(key=key, argv=["pip", "install", *options, *wanted], env=env, checkout=""))
    checkouts = _checkouts(section, key, steps, public)

    named = {project_of(word) for step in steps for word in step["argv"]}
    named |= {project_of(line) for text in files.values() for line in text.splitlines()}
    everywhere = [each for each in settings.names("clusterctl_source_only") if project_of(each) in named]
    commits = [(each["name"], each["commit"]) for each in checkouts]
    return Definition(
        name=name,
        fingerprint=digest(key, [step["key"] for step in steps], commits),
        kind=kind,
        python="" if kind == "conda" else section.string("python", settings.string("clusterctl_python")),
        system_packages=_system_packages(section),
        conda_specs=specs,
        conda_channels=channels,
        packages=packages,
        files=files,
        checkouts=checkouts,
        steps=steps,
        env=env,
        source=source,
        pip_args=public(pip_args),
        source_only=sorted(set(map(project_of, everywhere + section.names("source_only")))),
    )


def _requirements(section: Section, beside: Path) -> tuple[list[str], dict[str, str]]:
    """The names of the files that it lists, and the text of those and of the ones that they include."""

    def read(path: Path) -> str:
        return decode_text(path.read_bytes(), Place(str(path)))

    files: dict[str, str] = {}
    try:
        paths = [beside / Path(each).expanduser() for each in section.strings("requirements")]
        listed = [requirement_files.gather(path, files, read) for path in paths]
    except OSError as error:
        raise section.problem("requirements", f"cannot read {describe_os_error(error)}") from None
    except Refusal as refusal:
        raise section.problem("requirements", refusal.problem) from None
    for name in (name for name, text in files.items() if UNDECODABLE in text):
        raise section.problem("requirements", f"{name.partition('-')[2]} is not UTF-8 text")
    return listed, files


def _conda_specs(section: Section, kind: str) -> list[str]:
    python = section.string("python")
    is_version = re.fullmatch(r"\d+(\.\d+){0,2}", python)
    if kind == "venv":
        if is_version:
            raise section.problem("python", f"a venv takes an interpreter, such as python{python}. Or set kind: conda.")
        for key in filter(section.words, ("conda_packages", "conda_channels")):
            raise section.problem(key, "this needs kind: conda")
        return []
    if python and not is_version:
        raise section.problem("python", f'conda takes a version, such as "3.10", and not {python}')
    return [f"python={python}" if python else "python", "pip", *section.names("conda_packages")]


def _system_packages(section: Section) -> dict[str, list[str]]:
    if not isinstance(section.table.get("system_packages"), dict):
        return {family: section.names("system_packages") for family in _FAMILIES}
    by_family = section.within("system_packages", _FAMILIES)
    return {family: by_family.names(family) for family in _FAMILIES}


def _checkouts(
    section: Section, packages_key: str, steps: list[Step], public: Callable[[list[str]], list[str]]
) -> list[Checkout]:
    """Their builds are added to `steps`."""
    checkouts: list[Checkout] = []
    for entry in section.items("checkouts"):
        own = Section(entry, entry.place, _CHECKOUT_KEYS)
        submodules = own.parsed("submodules", truth) is not False
        (repo,), commit = public([own.string("repo")]), own.string("commit").lower()
        if not repo or repo.startswith("-"):
            raise own.problem("repo", "a checkout needs the address of its repository as 'repo'")
        if not re.fullmatch(r"[0-9a-f]{40}", commit):
            fix = f"`git ls-remote {repo}` lists those of its branches and tags."
            raise own.problem("commit", f"a checkout needs all 40 digits of a 'commit'. {fix}")
        usual_name = re.sub(r"\.git$", "", re.split("[/:]", repo.rstrip("/"))[-1])
        name = folder_name(own.string("name", usual_name), entry.place)
        if any(each["name"] == name for each in checkouts):
            raise own.problem("name", f"two checkouts are called '{name}'. Give one another 'name'.")
        checkouts.append(Checkout(name=name, repo=repo, commit=commit, submodules=submodules))
        env = {**section.variables("env"), **own.variables("env")}
        key = digest(packages_key, name, commit, submodules, env)
        for argv in map(public, own.commands("build")):
            key = digest(key, argv)
            steps.append(Step(key=key, argv=argv, env=env, checkout=name))
    return checkouts
