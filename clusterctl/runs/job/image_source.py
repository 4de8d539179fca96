"""The tarball or Dockerfile that a job's container names."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from clusterctl import shipped
from clusterctl.documents.fields import Fields
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.runs.job.job_file import relative_to

BUILT_IN = "clusterctl:"
_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}


@dataclass(frozen=True)
class Tarball:
    """`location` is a URL, or a path as it was written. `local` is where that path leads on this machine."""

    location: str
    local: Path | None
    checksum: str


@dataclass(frozen=True)
class Build:
    dockerfile: Path
    context: Path
    args: dict[str, str] = field(default_factory=dict)


def read_tarball(own: Fields, beside_job: Path) -> Tarball | None:
    if not (location := own.text("tarball")):
        return None
    if "://" in location and not location.startswith(("http://", "https://")):
        raise BadInput("'tarball' must be a path, or an http or https URL", place=own.place_of("tarball"))
    if not (checksum := own.parsed("checksum", _checksum)):
        fix = "Add 'checksum: sha256:DIGITS', with what sha256sum prints for it."
        raise BadInput("the tarball has no checksum", fix, own.place_of("tarball"))
    return Tarball(location, None if "://" in location else beside_job / os.path.expanduser(location), checksum)


def _checksum(text: str) -> str:
    named, _, digits = text.strip().lower().rpartition(":")
    algorithm = _ALGORITHMS.get(len(digits))
    if not algorithm or named not in ("", algorithm) or not re.fullmatch("[0-9a-f]+", digits):
        raise ValueError("sha256: and 64 hexadecimal digits, or the like for sha512, sha1 or md5")
    return f"{algorithm}:{digits}"


def read_build(own: Fields, beside_job: Path) -> Build | None:
    if not (written := own.text("dockerfile")):
        if own.has("context"):
            raise BadInput("'context' goes with 'dockerfile', which the container lacks", place=own.place_of("context"))
        return None
    place = own.place_of("dockerfile")
    for other in filter(own.has, ("image", "tarball")):
        fix = "Keep one. The image to start from is the Dockerfile's FROM, or a build argument."
        raise BadInput(f"the container has both 'dockerfile' and '{other}'", fix, place)
    dockerfile = _find_dockerfile(written, beside_job, place)
    context = beside_job / os.path.expanduser(named) if (named := own.text("context")) else dockerfile.parent
    if not os.path.isdir(context):
        fix = f"Its path is relative to {relative_to(place)}."
        raise BadInput(f"the context {context} is not a folder", fix, own.place_of("context"))
    table = own.mapping("build_args")
    for name, value in table.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", str(name)) or not isinstance(value, str):
            raise BadInput("a build argument must be NAME: value", place=table.place_of(name))
    return Build(dockerfile, context.resolve(), {str(name): str(value) for name, value in table.items()})


def _find_dockerfile(written: str, beside_job: Path, place: Place) -> Path:
    path = beside_job / os.path.expanduser(written)
    for candidate in (path, path / "Dockerfile", path / "Containerfile"):
        if os.path.isfile(candidate):
            return candidate.parent.resolve() / candidate.name
    fix = f"Its path is relative to {relative_to(place)}. A built-in one is named as in 'image: {BUILT_IN}cpu'."
    raise BadInput(f"there is no Dockerfile at {path}", fix, place)


def built_in_dockerfile(name: str, place: Place) -> Path:
    known = {file.parent.name: file for file in shipped.CONTAINERS.glob("*/Dockerfile")}
    if name not in known:
        raise BadInput(f"there is no built-in image '{name}'", suggest(name, known), place)
    return known[name]
