"""Choosing conda packages, and installing exactly those. conda, mamba and micromamba all take these commands."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path

from clusterctl.node.environments import credentials
from clusterctl.node.environments.installed import Environment, conda_package, conda_stem
from clusterctl.node.environments.model import Access, CondaPackage, Definition, InstallPlan
from clusterctl.node.environments.runner import ProgramFailed, Runner
from clusterctl.node.files import digest_of
from clusterctl.node.modules.task import Failed
from clusterctl.node.modules.transfers.download_file import received
from clusterctl.node.modules.transfers.http import Request, open_url
from clusterctl.node.refusal import Refusal

_TRIES = 3


def subdir(machine: str, system: str = "Linux") -> str:
    return f"{'osx' if system == 'Darwin' else 'linux'}-{'64' if machine == 'x86_64' else machine}"


def download(url: str, target: Path, checksum: str, runner: Runner) -> None:
    """`checksum` is SHA-256, or MD5 where an old conda channel has no other."""
    if target.exists():
        return
    user, password = credentials.login_for(url, runner.access) or (None, None)
    request = Request(
        url, username=user, password=password, force_basic_auth=True, timeout=60, decompress=False,
        proxy_schemes=("http", "https"),
    )  # fmt: skip
    target.parent.mkdir(parents=True, exist_ok=True)
    for tries_left in reversed(range(_TRIES)):
        runner.log(f"Downloading {target.name}")
        try:
            with open_url(runner.task, request) as response, received(runner.task, response, target) as file:
                response.require_success()
                if (found := digest_of(file, "md5" if len(checksum) == 32 else "sha256")) != checksum.lower():
                    raise Refusal(f"{credentials.public(url)} has the checksum {found}, and not {checksum}.")
                file.replace(target)
            return
        except Failed as failure:
            if not tries_left:
                raise Refusal(credentials.public(failure.problem)) from None


def fetch_micromamba(platform_name: str, stem: Path, runner: Runner) -> str:
    """It is kept in a folder whose name is `stem` and the release's checksum."""
    checksum = runner.access["micromamba_sha256"].get(platform_name, "")
    target = Path(f"{stem}-{checksum[:16]}", "micromamba")
    try:
        if not checksum:
            raise Refusal(f"no checksum of micromamba for {platform_name} is known.")
        download(f"{runner.access['micromamba_url']}/micromamba-{platform_name}", target, checksum, runner)
    except Refusal as refusal:
        fix = "Install conda or micromamba, or set clusterctl_micromamba_url and clusterctl_micromamba_sha256."
        raise Refusal(f"{refusal}\n{fix}") from None
    target.chmod(0o755)
    return str(target)


def _channels(definition: Definition, access: Access) -> list[str]:
    mirror = access["conda_mirror"]
    return [f"{mirror}/{name}" if mirror and "://" not in name else name for name in definition["conda_channels"]]


def address(package: CondaPackage, definition: Definition, access: Access) -> str:
    """At today's mirror, which may not be the one that the lock was made with."""
    folder, *rest = package["url"].rsplit("/", 2)
    for name, channel in zip(definition["conda_channels"], _channels(definition, access)):
        is_named = "://" not in name and folder.endswith(f"/{name}")
        if "://" in channel and (is_named or folder == credentials.public(channel).rstrip("/")):
            return "/".join([channel.rstrip("/"), *rest])
    return package["url"]


def in_bundle(package: CondaPackage, bundle: Path) -> Path:
    return bundle.joinpath("conda", *package["url"].split("/")[-2:])


def locked(definition: Definition, plan: InstallPlan) -> list[CondaPackage]:
    """The reference's packages, if they can be taken without solving."""
    if not (reference := plan["reference"]) or reference["conda_specs"] != definition["conda_specs"]:
        return []
    is_alike = all(reference["platform"][key] == plan["platform"][key] for key in ("machine", "glibc"))
    return reference["conda"] if plan["is_strict"] or is_alike else []


def solve(program: str, definition: Definition, plan: InstallPlan, runner: Runner, scratch: Path) -> list[CondaPackage]:
    """Keeps as much of the reference as it can: all that it has, else what the definition names, else nothing."""
    runner.log(f"Choosing the conda packages of {definition['name']}")
    specs, reference, platform = definition["conda_specs"], plan["reference"], plan["platform"]
    names = {re.split(r"[^\w.-]", spec.rpartition("::")[2])[0]: spec for spec in specs}
    had = {each["name"]: f"{each['name']}=={each['version']}" for each in reference["conda"]} if reference else {}
    earlier_specs = reference["conda_specs"] if reference else []
    unchanged = [had[name] for name, spec in names.items() if name in had and spec in earlier_specs]
    unnamed = [pin for name, pin in had.items() if name not in names]
    env = runner.with_env(_folders(scratch)).env
    env.update(CONDA_SUBDIR=subdir(platform["machine"]), CONDA_OVERRIDE_GLIBC=platform["glibc"])
    env.update(definition["env"])
    argv = [program, "create", "--yes", "--dry-run", "--json", "--prefix", f"{scratch}/trial", "--override-channels"]
    # Any user can read the arguments, so a channel with a token goes by a name that a private file explains.
    hidden = {}
    for number, channel in enumerate(_channels(definition, runner.access)):
        if credentials.public(f"{channel}/") != f"{channel}/":
            hidden[f"clusterctl-{number}"], channel = [channel], f"clusterctl-{number}"
        argv += ["--channel", channel]
    if hidden:
        (runner.private / "condarc").write_text(json.dumps({"custom_multichannels": hidden}))
        env["CONDARC"] = str(runner.private / "condarc")
    for pins in dict.fromkeys([(*unchanged, *unnamed), tuple(unchanged), ()]):
        done = subprocess.run([*argv, *specs, *pins], env=env, capture_output=True, text=True, errors="replace")
        try:
            answer = json.JSONDecoder().raw_decode(done.stdout[done.stdout.index("{") :])[0]
        except ValueError:
            answer = {}
        if done.returncode == 0 and "actions" in answer:
            # The cache is empty, so every package is to be fetched. They are linked in the order of their needs.
            records = {each["name"]: each for each in answer["actions"]["FETCH"]}
            return [conda_package(records[each["name"]]) for each in answer["actions"]["LINK"]]
    errors = [each["message"] for each in answer.get("log_history", []) if each.get("level") == "error"]
    output = credentials.public("\n".join(errors) or answer.get("message") or done.stderr).strip()
    raise ProgramFailed(f"{Path(program).name} found no way to install {', '.join(specs)}.", output)


def python_of(packages: list[CondaPackage]) -> str:
    return next((each["version"] for each in packages if each["name"] == "python"), "")


def install(
    program: str,
    environment: Environment,
    urls: dict[str, str],
    wanted: list[CondaPackage],
    runner: Runner,
    scratch: Path,
) -> None:
    """`urls` are by name. What the environment has besides `wanted` stays."""
    present = {each["name"]: each for each in environment.conda_packages([])}
    old, new = (python_of(each).split(".")[:2] for each in (list(present.values()), wanted))
    if "python" in present and old != new:
        raise Refusal(f"it has Python {'.'.join(old)}. To move it to {'.'.join(new)}, delete {environment.folder}.")
    lacking = [each for each in wanted if conda_stem(each) not in map(conda_stem, present.values())]
    listing = runner.private / "explicit.txt"
    lines = [urls[each["name"]] + (f"#{each['md5']}" if each["md5"] else "") for each in lacking]
    listing.write_text("\n".join(["@EXPLICIT", *lines, ""]))
    run, where = runner.with_env(_folders(scratch)).run, ["--yes", "--prefix", str(environment.folder)]
    name = Path(program).name
    replaced = [each["name"] for each in lacking if each["name"] in present]
    if replaced and name != "conda":
        # mamba would lay the new version over the old one. Nothing is removed until its successor is here.
        spare = ["--yes", "--prefix", str(scratch / "spare"), "--download-only"]
        run([program, "create", *spare, "--file", str(listing)], f"{name} create --download-only")
        run([program, "remove", *where, "--force", "--no-prune-deps", *replaced], f"{name} remove")
    if lacking:
        verb = "install" if environment.kind() else "create"
        run([program, verb, *where, "--file", str(listing)], f"{name} {verb}")


def _folders(scratch: Path) -> dict[str, str]:
    return {"CONDA_PKGS_DIRS": str(scratch / "packages"), "MAMBA_ROOT_PREFIX": str(scratch / "root")}
