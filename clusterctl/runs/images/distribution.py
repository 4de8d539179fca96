"""Making sure that every node of a run holds the job's image, and that it is the same one."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.model import Node
from clusterctl.node.images import store
from clusterctl.node.images.engines import Engine
from clusterctl.node.images.store import Image
from clusterctl.runs.images.delivery import Delivery
from clusterctl.runs.images.tarball import load_tarball
from clusterctl.runs.job.build_context import Context, read_context
from clusterctl.runs.job.container import Container
from clusterctl.session.agent import Agent
from clusterctl.session.remote import Session
from clusterctl.transfer.code_sync import sync_code

# Under localhost/, a name is spelt alike by both engines, and is never looked for in a public registry.
_OURS = "localhost/clusterctl"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

Held = dict[str, Image]


async def provide_image(
    fleet: Fleet, nodes: Sequence[Node], container: Container, engines: Mapping[str, Engine], say: Callable[[str], None]
) -> dict[str, str]:
    """Gives the id to run on each node, so that a name which moves later cannot split a run."""
    used = {node.name: engines[node.name] for node in nodes}
    if unusable := {name: NodeError(each["problem"], each["fix"]) for name, each in used.items() if each["problem"]}:
        raise NodesFailed(unusable)
    context, name, names = await identify_image(fleet, container)
    for warning in context.snapshot.warnings if context else ():
        say(f"warning: {warning}")
    is_ours = bool(container.build or container.tarball)
    async with Delivery(fleet, engines, container.scratch, say) as delivery:
        held = await _find_on(delivery, nodes, names)
        if not held or (container.pull == "always" and not container.tarball):
            held = await _obtain(delivery, nodes, container, context, name)
        # Two builds of one context can differ, and neither is the user's to miss.
        held = _most_common(held) if is_ours else _require_same(held, container, engines)
        image = next(iter(held.values()))
        _require_architecture(image, used)
        await _copy_to_others(delivery, nodes, container, held, name)
    return {node: image["id"] for node, image in _require_same(held, container, engines).items()}


async def identify_image(fleet: Fleet, container: Container) -> tuple[Context | None, str | None, list[str]]:
    """What it is built from, the name to give it, and the names that a node may hold it by."""
    context = await asyncio.to_thread(read_context, container.build, fleet.inventory) if container.build else None
    name = _name_to_give(container, context)
    written = None if container.build or container.tarball else container.image
    return context, name, list(dict.fromkeys(filter(None, [written, name])))


def _name_to_give(container: Container, context: Context | None) -> str | None:
    """What the next launch will find the image by. An id needs no name, and a digest does not survive a copy."""
    if container.build and context:
        stem = re.sub(r"[^a-z0-9]+", "-", container.build.dockerfile.parent.name.lower())[:64].strip("-")
        return f"{_OURS}/{stem or 'build'}:{context.digest[:16]}"
    if container.tarball:
        key = f"{container.tarball.checksum} {container.image}"
        return f"{_OURS}/tarball:{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    assert container.image
    if "@" in container.image:
        return f"{_OURS}/pinned:{container.image.rpartition(':')[2]}"
    return None if re.fullmatch(r"(sha256:)?[0-9a-f]{12,64}", container.image) else container.image


async def _find_on(delivery: Delivery, nodes: Sequence[Node], names: list[str]) -> Held:
    found = await delivery.on_each(nodes, lambda session, engine: session.call(store.find, engine, names))
    return {node: image for node, image in found.items() if image}


async def _obtain(
    delivery: Delivery, nodes: Sequence[Node], container: Container, context: Context | None, name: str | None
) -> Held:
    first = nodes[0]
    if container.tarball and name:
        return await load_tarball(delivery, nodes, container.tarball, container.image, name)
    if container.build and context and name:
        args = container.build.args

        async def build(session: Session, engine: Engine) -> Image:
            folder, files = await delivery.folder(session), context.snapshot.entries
            with Agent.listening(lambda _, step: delivery.say(f"  {step[:100]}")):
                return await session.call(
                    store.build, engine, folder, context.dockerfile, files, args, name, container.pull
                )

        delivery.say(f"Building {container.build.dockerfile} on {first.name} ...")
        await sync_code(delivery.fleet, [first], context.snapshot, delivery.say)
        built = await delivery.on_each([first], build)
        delivery.say(f"Built {name}.")
        return built
    reference = container.title
    if container.pull == "never" or not name:
        fix = "Load it on one of them, or give the container a 'tarball', a 'dockerfile' or a name that it may pull."
        raise ClusterctlError(f"has no image {reference}", fix, nodeset.fold(node.name for node in nodes))
    delivery.say(f"Pulling {reference} on {first.name} ...")
    return await delivery.on_each([first], lambda session, engine: session.call(store.pull, engine, reference, name))


async def _copy_to_others(
    delivery: Delivery, nodes: Sequence[Node], container: Container, held: Held, name: str | None
) -> None:
    """Adds the other nodes to `held`, each by the cheapest way."""
    holder = next(node for node in nodes if node.name in held)
    image = held[holder.name]

    def lacking() -> list[Node]:
        return [node for node in nodes if node.name not in held]

    async def rename(session: Session, engine: Engine) -> Image | None:
        # A rebuild that the engine's cache made short gives an image that the others have.
        found = await session.call(store.find, engine, [image["id"], *filter(None, [name])])
        if not found or found["content"] != image["content"]:
            return None
        return await session.call(store.named, engine, found["id"], name)

    held |= {node: found for node, found in (await delivery.on_each(lacking(), rename)).items() if found}
    if lacking() and container.pull_on == "every" and container.pull != "never" and (pin := _pinned(container, image)):
        delivery.say(f"Pulling {pin} on {nodeset.fold(node.name for node in lacking())} ...")
        pulled = await delivery.fleet.each(
            lacking(), lambda session: session.call(store.pull, delivery.engines[session.node.name], pin, name)
        )
        held |= pulled.values
        if pulled.errors:
            delivery.say(f"{nodeset.fold(pulled.errors)} could not pull it.")
    if others := lacking():
        await delivery.require_room([holder], image["size"], image["size"])

        async def save(session: Session, engine: Engine) -> tuple[str, int]:
            path = f"{await delivery.folder(session)}/saved"
            return path, await session.call(store.save, engine, image["id"], path)

        delivery.say(f"Saving image {_short(image)} on {holder.name} ...")
        paths = await delivery.send(holder, *await delivery.on(holder, save), others)
        delivery.say(f"Loading it on {nodeset.fold(paths)} ...")
        held |= await delivery.on_each(
            others, lambda session, engine: session.call(store.load, engine, paths[session.node.name], None, name)
        )


def _pinned(container: Container, image: Image) -> str | None:
    """The registry's own name for exactly this image."""
    if not container.image or container.tarball:
        return None
    repository = re.sub(r"(:[\w.-]+)?(@.*)?$", "", container.image)
    return next((each for each in image["digests"] if f"/{each.partition('@')[0]}".endswith(f"/{repository}")), None)


def _short(image: Image) -> str:
    return image["id"].removeprefix("sha256:")[:12]


def _most_common(held: Held) -> Held:
    content = Counter(image["content"] for image in held.values()).most_common(1)[0][0]
    return {node: image for node, image in held.items() if image["content"] == content}


def _require_same(held: Held, container: Container, engines: Mapping[str, Engine]) -> Held:
    usual = _most_common(held)
    expected = f"{_short(next(iter(usual.values())))} on {nodeset.fold(usual)}"
    odd = {
        node: NodeError(
            f"{container.title} is {_short(image)} here, and {expected}",
            f"Remove the wrong one with '{engines[node]['name']} rmi', and the next launch copies the other. "
            "Or set 'pull: always'.",
        )
        for node, image in held.items()
        if node not in usual
    }
    if odd:
        raise NodesFailed(odd)
    return held


def _require_architecture(image: Image, engines: Mapping[str, Engine]) -> None:
    built_for = image["architecture"]
    wrong = {
        name: NodeError(f"is {own}, and the image is for {built_for}", "Use an image for these nodes, or --limit.")
        for name, engine in engines.items()
        if built_for and (own := _ARCHITECTURES.get(engine["machine"], built_for)) != built_for
    }
    if wrong:
        raise NodesFailed(wrong)
