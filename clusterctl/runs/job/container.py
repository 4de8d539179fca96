"""A job's `container`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import Fields, one_of, truth
from clusterctl.documents.values import Table, Text
from clusterctl.errors import BadInput
from clusterctl.node.images.engines import ENGINES, UNLIMITED
from clusterctl.node.run.model.plan import Mount
from clusterctl.runs.job.image_source import BUILT_IN, Build, Tarball, built_in_dockerfile, read_build, read_tarball
from clusterctl.units import parse_size

KEYS = (
    "image", "pull", "pull_on", "tarball", "checksum", "dockerfile", "context", "build_args", "scratch", "engine",
    "gpus", "network", "ipc", "shm_size", "infiniband", "memlock", "stack", "workdir", "mounts", "user", "home",
    "privileged", "keep_entrypoint", "args",
)  # fmt: skip
_SOURCES = ("image", "tarball", "dockerfile")
_IMAGE = r"([A-Za-z0-9][\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(?<=[a-z0-9])(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?"


@dataclass(frozen=True)
class Container:
    """None leaves a setting to what suits the node."""

    image: str | None = None
    tarball: Tarball | None = None
    build: Build | None = None
    pull: str = "missing"
    pull_on: str = "first"
    scratch: str | None = None
    engine: str | None = None
    gpus: str = "auto"
    network: str = "host"
    ipc: str | None = None
    shm_size: int | None = None
    infiniband: bool = True
    memlock: int | None = None
    stack: int | None = None
    workdir: str | None = None
    mounts: tuple[Mount, ...] = ()
    user: str = "login"
    home: str | None = None
    privileged: bool = False
    keep_entrypoint: bool = False
    args: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        if self.build:
            return f"the image of {self.build.dockerfile}"
        # A URL's login or query can be a secret.
        file = self.tarball and self.tarball.location.partition("?")[0].rpartition("/")[2]
        return self.image or f"the image in {file}"


def read_container(fields: Fields, beside_job: Path) -> Container | None:
    """An empty value counts as none, so that a variable can decide whether there is a container."""
    if not fields.has("container"):
        return None
    written, place = fields.table["container"], fields.place_of("container")
    if isinstance(written, str):
        name, written = written, Table(place)
        written["image"] = name
    own = Fields(written, "the container", KEYS, place)
    if not any(key in written for key in _SOURCES):
        raise BadInput("the container has no image", "Give it 'image', 'tarball' or 'dockerfile'.", place)
    own.table = Table(written.place)
    own.table.key_places = written.key_places
    own.table.update({key: value for key, value in written.items() if value != ""})
    if not (sources := list(filter(own.has, _SOURCES))):
        return None
    if (image := own.text("image")) and image.startswith(BUILT_IN) and "/" not in image and len(sources) == 1:
        own.table["dockerfile"] = str(built_in_dockerfile(image.removeprefix(BUILT_IN), own.place_of("image")))
        del own.table["image"]
    settings: dict[str, Any] = {
        "image": own.parsed("image", _matching(_IMAGE, "an image's name, such as registry.example.org/team/name:1.0")),
        "tarball": read_tarball(own, beside_job),
        "build": read_build(own, beside_job),
        "pull": own.parsed("pull", one_of("missing", "always", "never")),
        "pull_on": own.parsed("pull_on", one_of("first", "every")),
        "scratch": own.text("scratch"),
        "engine": own.parsed("engine", one_of(*ENGINES)),
        "gpus": own.parsed("gpus", one_of("auto", "hook", "cdi", "none")),
        "network": own.parsed("network", _matching(r"\w[\w.:-]*", "the name of a network, such as host")),
        "ipc": own.parsed("ipc", one_of("host", "private", "shareable")),
        "shm_size": own.parsed("shm_size", parse_size),
        "workdir": own.parsed("workdir", _matching(r"/+[^/].*", "an absolute path below /")),
        "mounts": tuple(map(_mount, own.items("mounts"))),
        "user": own.parsed("user", one_of("login", "root")),
        "home": own.text("home"),
        "args": _arguments(own.texts("args")),
        **{key: own.parsed(key, _limit) for key in ("memlock", "stack")},
        **{key: own.parsed(key, truth) for key in ("infiniband", "privileged", "keep_entrypoint")},
    }
    if own.has("shm_size") and settings["ipc"] == "host":
        fix = "With host IPC the container has the node's own /dev/shm. Keep one of the two."
        raise BadInput("'shm_size' has no effect with 'ipc: host'", fix, own.place_of("shm_size"))
    return Container(**{key: value for key, value in settings.items() if value is not None})


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(expected)
        return text

    return parse


def _limit(text: str) -> int:
    try:
        return UNLIMITED if text in ("unlimited", "-1") else parse_size(text)
    except ValueError:
        raise ValueError("unlimited, or a size such as 64MiB") from None


def _mount(written: Any) -> Mount:
    if isinstance(written, str):
        parts = written.split(":")
        read_only = len(parts) > 1 and parts[-1] in ("ro", "rw") and parts.pop() == "ro"
        source, target = parts[0], ":".join(parts[1:] or parts)
        is_sound = len(parts) <= 2 and all(parts)
    else:
        spelt_out = Fields(written, "a mount", ("source", "target", "read_only"), written.place)
        source, read_only = spelt_out.text("source") or "", bool(spelt_out.parsed("read_only", truth))
        target, is_sound = spelt_out.text("target") or source, bool(source)
    if not is_sound or not all(re.match(r"/|~(/|$)", path) for path in (source, target)) or not target.strip("/"):
        fix = "Paths start with / or ~. For one with a colon, write {source: ..., target: ..., read_only: true}."
        raise BadInput("a mount must be SOURCE or SOURCE:TARGET, with :ro to make it read-only", fix, written.place)
    return {"source": source, "target": target, "read_only": read_only}


def _arguments(words: Sequence[Text]) -> tuple[str, ...]:
    """A stray word would be taken for the image."""
    for before, word in zip(["", *words], words, strict=False):
        is_value = before.startswith("-") and "=" not in before
        if re.match(r"-[\w-]+\s", word) or not (word.startswith("-") or is_value):
            fix = "Give one word an item: args: [--cap-add, SYS_PTRACE]"
            raise BadInput(f"'{word}' is not one option of the engine, or its value", fix, word.place)
        if re.fullmatch(r"--(detach|tty|restart)(=.*)?|-[i]*[dt][dit]*", word):
            fix = "Remove it: the container must stay attached, and end with the run."
            raise BadInput(f"'{word}' cannot be used for a run's container", fix, word.place)
    return tuple(map(str, words))
