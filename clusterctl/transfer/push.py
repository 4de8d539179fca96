"""From the controller to many nodes."""

import asyncio
import os
import secrets
import stat
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from clusterctl.errors import BadInput, NodeError, Unreachable
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.inventory.peers import peer_address
from clusterctl.node import network
from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.transfer import places, receive_calls, source
from clusterctl.node.transfer.source import Rule
from clusterctl.session.remote import Session
from clusterctl.transfer.ends import Call, Receipt, Source, Target, TransferListener, call_here, with_deadline
from clusterctl.transfer.engine import BLOCKS_IN_MEMORY, Engine, keeping_alive
from clusterctl.transfer.listing import own_name, tree_source
from clusterctl.transfer.secret_files import SecretFiles
from clusterctl.transfer.snapshot import listed

_SECRETS_SHOWN = 50

# Gives the way to call a node, and the folder and the name that the source gets there.
Landing = Callable[[Session], Awaitable[tuple[Call, str, str]]]


@dataclass(frozen=True)
class Request:
    source: str
    dest: str
    rules: list[Rule]
    become: bool = False
    by_checksum: bool = False
    is_dry: bool = False
    keeps_links: bool = False
    sends_secrets: bool = False


@dataclass
class Report:
    """By node name. `trouble` is with a source that all share."""

    receipts: dict[str, Receipt] = field(default_factory=dict)
    errors: dict[str, NodeError] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    trouble: NodeError | None = None


def find_source(path: str) -> tuple[str, int]:
    try:
        return source.find(os.path.expanduser(path))
    except Refusal as refusal:
        raise BadInput(refusal.problem, refusal.fix) from None
    except OSError as error:
        raise BadInput(describe_os_error(error), "Check the path, and that you may read it.") from None


async def reach(session: Session, path: str, become: bool) -> tuple[Call, str, str]:
    """The way to call the node, and the absolute path and the home folder, which are the login's even for root."""
    absolute, home = await with_deadline(session.call)(places.expand, path, str(Path.home()), become)
    return (await session.as_user("root") if become else session.agent).call, absolute, home


async def push(fleet: Fleet, nodes: Sequence[Node], request: Request, watcher: TransferListener) -> Report:
    root, mode = find_source(request.source)
    name = own_name(request.source) if stat.S_ISDIR(mode) else os.path.basename(request.source)

    async def landing(session: Session) -> tuple[Call, str, str]:
        call, path, home = await reach(session, request.dest, request.become)
        folder, top = await with_deadline(call)(places.landing, path, home, name, stat.S_ISDIR(mode))
        return call, folder, top

    secret_files = SecretFiles(fleet.inventory, Path(root))
    withheld: dict[str, str] = {}

    def is_secret(path: str, location: str, is_behind_link: bool) -> bool:
        if kind := secret_files.held_in(location, path if is_behind_link else ""):
            withheld[path] = kind
        return bool(kind)

    def origin(avoided: list[str]) -> Source:
        screen = None if request.sends_secrets else is_secret
        return tree_source(call_here, root, request.rules, avoided, not request.keeps_links, screen)

    report = await spread(fleet, nodes, landing, origin, mode, watcher, request.by_checksum, request.is_dry)
    if withheld:
        named = [f"{path} ({kind})" for path, kind in sorted(withheld.items())]
        problem = f"left out of {request.source}: {listed(named, _SECRETS_SHOWN)}"
        fix = "To send such files, add --include-secrets. To push without them and succeed, name them in --exclude."
        report.warnings += [problem] if report.trouble else []
        report.trouble = report.trouble or NodeError(problem, fix)
    return report


async def spread(
    fleet: Fleet,
    nodes: Sequence[Node],
    landing: Landing,
    make_origin: Callable[[list[str]], Source],
    mode: int,
    watcher: TransferListener,
    by_checksum: bool = False,
    is_dry: bool = False,
) -> Report:
    """`mode` is that of the source's top."""

    async def prepare(session: Session) -> tuple[Target, str, str]:
        (call, folder, top), seen = await asyncio.gather(landing(session), session.call(network.whereabouts))
        receipt = Receipt(os.path.join(folder, top))
        address = peer_address(session.node, seen, fleet.inventory.nodes)
        return Target(session.node.name, call, address, receipt), folder, top

    report = Report({node.name: Receipt() for node in nodes})
    while nodes:
        prepared = await fleet.each(nodes, prepare)
        report.errors |= prepared.errors
        targets = {name: target for name, (target, _, _) in prepared.values.items()}
        async with keeping_alive(list(targets.values())):
            await asyncio.gather(
                *(
                    target.ask(receive_calls.begin, folder, top, by_checksum, is_dry)
                    for target, folder, top in prepared.values.values()
                )
            )
            origin = make_origin([] if is_dry else await choose_writers(list(targets.values()), mode, call_here))
            writers = [target for target in targets.values() if not target.receipt.written_by]
            engine = Engine(origin, writers, watcher, asyncio.Semaphore(BLOCKS_IN_MEMORY), is_dry)
            await engine.run()
        report.trouble = origin.troubles.error()
        report.warnings += engine.peers.warnings() + origin.warnings()
        orphans = set()
        for name, target in targets.items():
            writer = targets[target.receipt.written_by or name]
            report.receipts[name] = target.receipt
            if writer is not target and isinstance(writer.failure, Unreachable):
                orphans.add(name)
            elif error := writer.failure or writer.troubles.error():
                report.errors[name] = error
        nodes = [node for node in nodes if node.name in orphans]
    return report


async def choose_writers(targets: list[Target], mode: int, call_source: Call) -> list[str]:
    """Marks those that share their destination with another. Gives the destinations that the source sees too."""
    token = secrets.token_hex(12)
    answers = await asyncio.gather(*(target.ask(receive_calls.claim, token, target.name, mode) for target in targets))
    claims = {target: answer for target, answer in zip(targets, answers, strict=True) if answer}
    firsts = {target.name for target, (first, _) in claims.items() if first == target.name}
    for target, (first, _) in claims.items():
        if first != target.name and first in firsts:
            target.receipt.written_by = first
    visible = await with_deadline(call_source)(source.visible_folders, sorted({path for _, path in claims.values()}))
    made_writable = await asyncio.gather(*(target.ask(receive_calls.release) for target in targets))
    await asyncio.gather(*(target.ask(receive_calls.restore_mode) for target in compress(targets, made_writable)))
    return visible
