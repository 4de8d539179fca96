"""A job's `container`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import Fields
from clusterctl.documents.values import Table, Text
from clusterctl.errors import BadInput
from clusterctl.node.run.model.plan import Mount
from clusterctl.runs.job.image_source import BUILT_IN, Build, Tarball, built_in_dockerfile, read_build, read_tarball
from clusterctl.runs.job.keys import CONTAINER, MOUNT, ContainerKeys

_SOURCES = ("image", "tarball", "dockerfile")


@dataclass(frozen=True, kw_only=True)
class Container(ContainerKeys):
    """None leaves a setting to what suits the node."""

    tarball: Tarball | None
    build: Build | None
    mounts: tuple[Mount, ...]
    args: tuple[str, ...]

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
        written = Table(place, {"image": written})
    own = CONTAINER.fields(written, place)
    if not any(key in written for key in _SOURCES):
        raise BadInput("the container has no image", "Give it 'image', 'tarball' or 'dockerfile'.", place)
    own.table = Table(written.place, {key: each for key, each in written.items() if each != ""}, written.key_places)
    if not (sources := list(filter(own.has, _SOURCES))):
        return None
    if (image := own.text("image")) and image.startswith(BUILT_IN) and "/" not in image and len(sources) == 1:
        own.table["dockerfile"] = str(built_in_dockerfile(image.removeprefix(BUILT_IN), own.place_of("image")))
        del own.table["image"]
    container = Container(
        **CONTAINER.read_all(own, ContainerKeys.__annotations__),
        tarball=read_tarball(own, beside_job),
        build=read_build(own, beside_job),
        mounts=tuple(map(_mount, own.items("mounts"))),
        args=_arguments(own.texts("args")),
    )
    if own.has("shm_size") and container.ipc == "host":
        fix = "With host IPC the container has the node's own /dev/shm. Keep one of the two."
        raise BadInput("'shm_size' has no effect with 'ipc: host'", fix, own.place_of("shm_size"))
    return container


def _mount(written: Any) -> Mount:
    if isinstance(written, str):
        parts = written.split(":")
        read_only = len(parts) > 1 and parts[-1] in ("ro", "rw") and parts.pop() == "ro"
        source, target = parts[0], ":".join(parts[1:] or parts)
        is_sound = len(parts) <= 2 and all(parts)
    else:
        spelt_out = MOUNT.fields(written, written.place)
        source, read_only = spelt_out.text("source") or "", MOUNT.read(spelt_out, "read_only")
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
