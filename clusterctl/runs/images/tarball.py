"""Loading a job's tarball on nodes, from wherever it is."""

import asyncio
import os
import tempfile
import threading
from collections.abc import Sequence

import platformdirs

from clusterctl import nodeset
from clusterctl.errors import BadInput, ClusterctlError, NodeError
from clusterctl.fleet import NodesFailed
from clusterctl.inventory.model import Node
from clusterctl.node.images import tarballs
from clusterctl.node.images.engines import Engine
from clusterctl.node.images.store import Image
from clusterctl.runs.images.delivery import Delivery, Progress
from clusterctl.runs.job.image_source import Tarball
from clusterctl.session.agent import Agent
from clusterctl.session.remote import Session
from clusterctl.transfer.ends import call_here
from clusterctl.transfer.push import find_source


async def load_tarball(
    delivery: Delivery, nodes: Sequence[Node], tarball: Tarball, wanted: str | None, name: str
) -> dict[str, Image]:
    """`wanted` picks among the images in it, and each node then knows that one as `name`."""
    if tarball.local is None:
        paths = await _from_url(delivery, nodes, tarball)
    elif os.path.isfile(tarball.local):
        paths = await _from_here(delivery, nodes, find_source(str(tarball.local))[0], tarball)
    else:
        paths = await _from_nodes(delivery, nodes, tarball)
    delivery.say(f"Loading the tarball on {nodeset.fold(paths)} ...")
    return await delivery.on_each(
        nodes,
        lambda session, engine: session.call(
            tarballs.load, engine, paths[session.node.name], tarball.checksum, wanted, name
        ),
    )


async def _from_here(delivery: Delivery, nodes: Sequence[Node], path: str, tarball: Tarball) -> dict[str, str]:
    try:
        await call_here(tarballs.verify, path, tarball.checksum)
    except NodeError as error:
        raise ClusterctlError(error.problem, error.fix, str(tarball.local or "this machine")) from None
    return await delivery.send(None, path, os.path.getsize(path), nodes)


async def _from_holder(
    delivery: Delivery, holder: Node, path: str, size: int, others: Sequence[Node], tarball: Tarball
) -> dict[str, str]:
    if not others:
        return {}
    await delivery.on(holder, lambda session, _: session.call(tarballs.verify, path, tarball.checksum))
    return await delivery.send(holder, path, size, others)


async def _from_nodes(delivery: Delivery, nodes: Sequence[Node], tarball: Tarball) -> dict[str, str]:
    answers = await delivery.on_each(nodes, lambda session, _: session.call(tarballs.locate, tarball.location))
    found = {name: answer for name, answer in answers.items() if answer}
    if not (holders := [node for node in nodes if node.name in found]):
        problem = f"the tarball {tarball.location} is neither on this machine nor on {nodeset.fold(answers)}"
        raise BadInput(problem, "A relative path starts at the job file here, and at the home folder on a node.")
    path, size = found[holders[0].name]
    await delivery.require_room(holders, 0, 2 * size)
    others = [node for node in nodes if node.name not in found]
    sent = await _from_holder(delivery, holders[0], path, size, others, tarball)
    return {name: path for name, (path, _) in found.items()} | sent


async def _from_url(delivery: Delivery, nodes: Sequence[Node], tarball: Tarball) -> dict[str, str]:
    first, progress = nodes[0], Progress(delivery.say)

    async def download(session: Session, engine: Engine) -> tuple[str, int]:
        path = f"{await delivery.folder(session)}/image"
        with Agent.listening(lambda _, percent: progress.reach(int(percent))):
            return path, await session.call(tarballs.download_and_tell, tarball.location, path)

    delivery.say(f"Downloading the tarball on {first.name} ...")
    try:
        path, size = await delivery.on(first, download)
    except NodesFailed as failure:
        if not (problem := failure.errors[first.name].problem).startswith("cannot fetch"):
            raise
        delivery.say(f"{first.name} {problem}. Downloading it on this machine ...")
        return await _through_here(delivery, nodes, tarball)
    await delivery.require_room([first], 0, 2 * size)
    return {first.name: path} | await _from_holder(delivery, first, path, size, nodes[1:], tarball)


async def _through_here(delivery: Delivery, nodes: Sequence[Node], tarball: Tarball) -> dict[str, str]:
    # /tmp is often memory.
    cache = platformdirs.user_cache_path("clusterctl", ensure_exists=True)
    with tempfile.TemporaryDirectory(dir=cache.resolve()) as folder:
        path, cancelled = os.path.join(folder, "image"), threading.Event()
        try:
            await call_here(tarballs.download, tarball.location, path, Progress(delivery.say).reach, cancelled)
        except asyncio.CancelledError:
            cancelled.set()  # Or its thread would keep this process from ending.
            raise
        except NodeError as error:
            raise ClusterctlError(error.problem, error.fix or "Check the container's 'tarball'.") from None
        return await _from_here(delivery, nodes, path, tarball)
