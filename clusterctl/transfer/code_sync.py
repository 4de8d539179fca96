"""Filling the nodes' caches with the contents of a launch's snapshot."""

import contextlib
import os
import stat
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.model import Node
from clusterctl.node import blobs
from clusterctl.node.transfer import places, source
from clusterctl.node.transfer.model import BLOCK_BYTES, Entry
from clusterctl.session.remote import Session
from clusterctl.transfer.ends import Call, Source, TransferListener, call_here, with_deadline
from clusterctl.transfer.engine import SPREAD_BYTES
from clusterctl.transfer.push import spread
from clusterctl.transfer.snapshot import Snapshot
from clusterctl.units import format_size


async def sync_code(fleet: Fleet, nodes: Sequence[Node], snapshot: Snapshot, say: Callable[[str], None]) -> int:
    """Returns the bytes that had to travel."""

    async def missing_of(digests: list[str]) -> dict[str, list[str]]:
        found = await fleet.each(nodes, lambda session: with_deadline(session.call)(blobs.missing, digests))
        return found.require_all()

    missing = await missing_of(list(snapshot.sources))
    wanted = sorted(set().union(*missing.values()))
    total = sum(snapshot.sources[digest][1] for digests in missing.values() for digest in digests)
    if not wanted:
        return 0
    if total <= SPREAD_BYTES and sum(snapshot.sources[digest][1] for digest in wanted) <= BLOCK_BYTES:
        # The usual edit takes one round trip, where a transfer would take several.
        contents = await call_here(_contents, snapshot, wanted)

        async def keep(session: Session) -> None:
            await with_deadline(session.call)(
                blobs.keep, {digest: contents[digest] for digest in missing[session.node.name]}
            )

        (await fleet.each(nodes, keep)).require_all()
        return total
    origin = _by_digest(snapshot, wanted)
    report = await spread(
        fleet, nodes, _cache, lambda _: origin, stat.S_IFDIR | 0o700, TransferListener(), by_checksum=True
    )
    for warning in report.warnings:
        say(f"warning: {warning}")
    if report.trouble:
        raise ClusterctlError(report.trouble.problem, report.trouble.fix)

    async def refresh(session: Session) -> None:
        await with_deadline(session.call)(places.refresh, report.receipts[session.node.name].path)

    if not report.errors:
        (await fleet.each([node for node in nodes if report.receipts[node.name].written_by], refresh)).require_all()
    changed = NodeError("a file changed while it was being sent", "Try again once nothing is writing to it.")
    if errors := report.errors or {name: changed for name, left in (await missing_of(wanted)).items() if left}:
        raise NodesFailed(errors)
    if from_peers := sum(receipt.from_peers for receipt in report.receipts.values()):
        say(f"The nodes passed {format_size(from_peers)} of the code to each other.")
    return sum(receipt.received for receipt in report.receipts.values())


@contextlib.contextmanager
def _explaining_loss() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ClusterctlError(
            f"{error.filename} was moved or removed while the code was being synced", source.CHANGING_FIX
        ) from None
    except OSError as error:
        raise ClusterctlError(f"cannot sync {error.filename}: {error.strerror}", "Make it readable.") from None


def _contents(snapshot: Snapshot, digests: list[str]) -> dict[str, bytes]:
    with _explaining_loss():
        return {digest: snapshot.sources[digest][0].read_bytes() for digest in digests}


async def _cache(session: Session) -> tuple[Call, str, str]:
    return session.call, *os.path.split(await with_deadline(session.call)(blobs.location))


def _by_digest(snapshot: Snapshot, digests: list[str]) -> Source:
    def describe(digest: str) -> Entry:
        with _explaining_loss():
            entry = source.describe(digest, str(snapshot.sources[digest][0]))
        # The cache drops what has an old mtime.
        entry["mode"], entry["mtime"] = 0o600, time.time_ns()
        return entry

    async def pages() -> AsyncIterator[source.Page]:
        for start in range(0, len(digests), source.PAGE_ENTRIES):
            entries = [describe(digest) for digest in digests[start : start + source.PAGE_ENTRIES]]
            yield {"entries": entries, "troubles": [], "special": [], "dangling": [], "is_last": False}

    return Source(call_here, pages, lambda entry: str(snapshot.sources[entry["path"]][0]))
