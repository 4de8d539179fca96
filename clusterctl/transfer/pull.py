"""From each node to a folder of its own on the controller."""

import asyncio
import os
import posixpath
import stat
from collections.abc import Sequence

from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.transfer import receive_calls, source
from clusterctl.session.remote import Session
from clusterctl.transfer.ends import Receipt, Target, TransferListener, call_here, with_deadline
from clusterctl.transfer.engine import BLOCKS_IN_MEMORY, Engine, keeping_alive
from clusterctl.transfer.listing import own_name, tree_source
from clusterctl.transfer.push import Report, Request, choose_writers, reach

_NODES_AT_ONCE = 16


async def pull(fleet: Fleet, nodes: Sequence[Node], request: Request, watcher: TransferListener) -> Report:
    report = Report({node.name: Receipt() for node in nodes})
    folder = os.path.abspath(os.path.expanduser(request.dest))
    limit, memory = asyncio.Semaphore(_NODES_AT_ONCE), asyncio.Semaphore(2 * BLOCKS_IN_MEMORY)

    async def pull_one(session: Session) -> None:
        name = session.node.name
        call, path, _ = await reach(session, request.source, request.become)
        root, mode = await with_deadline(call)(source.find, path)
        # Named from what the user typed, never from what the node says.
        own = own_name(request.source) if stat.S_ISDIR(mode) else posixpath.basename(request.source)
        top = f"{name}/{own}" if own else name
        target = Target(name, call_here, receipt=report.receipts[name])
        target.receipt.path = os.path.join(request.dest, top)
        async with limit, keeping_alive([target]):
            await target.ask(receive_calls.begin, folder, top, request.by_checksum, False)
            visible = await choose_writers([target], mode, call) if stat.S_ISDIR(mode) else []
            avoided = [*visible, os.path.realpath(folder)] if visible else []
            if inside := [each for each in avoided if each != root and posixpath.commonpath([each, root]) == root]:
                report.warnings.append(
                    f"left out {min(inside, key=len)}, which is inside the source and receives the copy"
                )
            origin = tree_source(call, root, request.rules, avoided, not request.keeps_links)
            await Engine(origin, [target], watcher, memory).run()
        report.warnings += [f"{name}: {warning}" for warning in origin.warnings()]
        if error := target.failure or target.troubles.error() or origin.troubles.error():
            raise error

    report.errors = (await fleet.each(nodes, pull_one)).errors
    return report
