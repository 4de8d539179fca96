"""The images that an engine holds."""

from __future__ import annotations

import hashlib
import json
import os
import re
from pathlib import Path
from typing import IO, Any, TypedDict

from clusterctl.node import agent, blobs
from clusterctl.node.deadlines import TimedOut, run_within
from clusterctl.node.images.engine_program import run_engine
from clusterctl.node.images.engines import Engine
from clusterctl.node.refusal import Refusal

_ANSWER_SECONDS = 120
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_BUILD_STEP = re.compile(r"(?:\[\d+/\d+\] )?step (\d+/\d+) ?: (.*)|#\d+ \[(?:\S+ +)? *(\d+/\d+)\] (.*)", re.IGNORECASE)


class Image(TypedDict):
    """`content` is alike for one image on any engine. `id` is not: containerd's store takes it from the manifest."""

    id: str
    content: str
    size: int
    architecture: str
    digests: list[str]


def find(engine: Engine, names: list[str]) -> Image | None:
    """The first of them that is here."""
    for name in names:
        try:
            result = run_within([engine["program"], "image", "inspect", name], _ANSWER_SECONDS)
        except TimedOut as late:
            raise Refusal(late.problem, "Check it there.") from None
        if result.status == 0:
            return described(json.loads(result.out)[0])
    return None


def described(inspected: dict[str, Any]) -> Image:
    config = inspected.get("Config") or {}
    settings = [config.get(key) or None for key in ("Env", "Entrypoint", "Cmd", "User", "WorkingDir")]
    content = json.dumps([inspected["RootFS"].get("Layers"), inspected["Architecture"], settings])
    return {
        "id": "sha256:" + inspected["Id"].rpartition(":")[2],
        "content": hashlib.sha256(content.encode()).hexdigest(),
        "size": inspected.get("Size") or 0,
        "architecture": inspected["Architecture"],
        "digests": inspected.get("RepoDigests") or [],
    }


def named(engine: Engine, held: str, name: str | None) -> Image:
    """An image that should be here, after giving it one more name."""
    if not (image := find(engine, [held])):
        raise Refusal(f"{engine['name']} has lost the image {held}", "Launch again once nothing is removing images.")
    if name:
        run_engine([engine["program"], "tag", image["id"], name], f"cannot name the image {name}")
    return image


def pull(engine: Engine, reference: str, name: str | None) -> Image:
    fix = f"Check the name, that the node reaches the registry, and '{engine['name']} login' there if it is private."
    run_engine([engine["program"], "pull", reference], f"cannot pull {reference}", fix)
    return named(engine, reference, name)


def build(
    engine: Engine, folder: str, text: bytes, context: list[blobs.Entry], args: dict[str, str], name: str, pull: str
) -> Image:
    dockerfile, root = Path(folder, "Dockerfile"), Path(folder, "context")
    dockerfile.write_bytes(text)
    root.mkdir()
    blobs.materialize(context, root)
    args = {**{proxy: "" for proxy in _PROXIES if proxy in os.environ and proxy not in args}, **args}
    # A proxy's URL can hold a password. Given only its name, the engine takes the value from the environment.
    words = [key if key in _PROXIES and not value else f"{key}={value}" for key, value in args.items()]
    argv = [engine["program"], "build", "--network=host", "--force-rm", f"--file={dockerfile}", f"--tag={name}"]
    argv += [f"--build-arg={word}" for word in words]
    if engine["name"] == "podman":
        argv += ["--format=docker", f"--pull={pull}"]
    elif pull == "always":
        argv.append("--pull")
    tell = agent.caller()

    def on_line(line: str) -> None:
        if step := _BUILD_STEP.fullmatch(line):
            tell("step", " ".join(filter(None, step.groups())))

    run_engine([*argv, str(root)], "the build failed", "Mend the Dockerfile or its arguments.", on_line=on_line)
    return named(engine, name, None)


def save(engine: Engine, image_id: str, path: str) -> int:
    """By id, so that loading it moves none of the names on another node. Gives the file's size."""
    run_engine([engine["program"], "save", f"--output={path}", image_id], "cannot save the image")
    return os.path.getsize(path)


def load(engine: Engine, source: str | IO[bytes], wanted: str | None, name: str | None) -> Image:
    """`wanted` picks among several images."""
    argv, fix = [engine["program"], "load"], "It must be what 'docker save' writes, as it is, compressed or zipped."
    if isinstance(source, str):
        result = run_engine([*argv, f"--input={source}"], "cannot load the image", fix)
    else:
        result = run_engine(argv, "cannot load the image", fix, feed=source)
    lists = re.findall(r"(?m)^Loaded image(?: ID|\(s\))?: (\S+)", "\n".join(result))
    loaded = [each for names in lists for each in names.split(",")]
    ids = {image["id"] for image in (find(engine, [each]) for each in loaded) if image}
    chosen = find(engine, [wanted] if wanted else loaded)
    if not ids:
        raise Refusal(f"cannot load the image: {' '.join(result[-1:])}", fix)
    if not chosen or chosen["id"] not in ids or (len(ids) > 1 and not wanted):
        raise Refusal(f"the tarball holds {', '.join(loaded)}", "Name one of them with the container's 'image'.")
    return named(engine, chosen["id"], name)
