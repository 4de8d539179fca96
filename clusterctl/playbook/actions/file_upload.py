"""Offering files to a node, and sending the content of those that it lacks."""

import functools
import hashlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from clusterctl.documents.vault import is_encrypted
from clusterctl.errors import BadInput, Place
from clusterctl.node.files import digest_of
from clusterctl.node.modules.files import copy_target
from clusterctl.node.modules.files.copy_target import Offer, Placement
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call
from clusterctl.transfer.upload import stage

# Up to this much travels with the question whether it differs, which saves a round trip.
INLINE_BYTES = 128 * 1024
_BATCH_BYTES = 2 * 1024 * 1024


@dataclass(frozen=True)
class Source:
    offer: Offer
    content: bytes | Path = field(repr=False)

    @classmethod
    def of_content(cls, name: str, content: bytes, mode: int | None = None, secret: bool = False) -> "Source":
        checksum = hashlib.sha1(content).hexdigest()
        return cls(Offer(name=name, checksum=checksum, size=len(content), mode=mode, secret=secret), content)

    @classmethod
    def of_file(cls, call: Call, name: str, path: Path, decrypt: bool) -> "Source":
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise BadInput(f"{path} on this machine is not a file, a folder or a link")
            checksum, encrypted = _inspect(path, status.st_ino, status.st_ctime_ns, status.st_size)
        except OSError as error:
            raise _unreadable(path, error) from None
        mode = stat.S_IMODE(status.st_mode)
        if encrypted and decrypt:
            return cls.of_content(name, call.scope.vault.decrypt(_read(path), Place(str(path))), mode, secret=True)
        # What the node has may be the same file decrypted, so even then there is no diff.
        return cls(Offer(name=name, checksum=checksum, size=status.st_size, mode=mode, secret=encrypted), path)

    async def with_content(self, call: Call) -> Offer:
        offer = self.offer.copy()
        if isinstance(self.content, bytes):
            offer["content"] = self.content
        elif offer["size"] <= _BATCH_BYTES:
            offer["content"] = _read(self.content)
        else:
            offer["incoming"] = await stage(await call.agent(), self.content)
        return offer


@dataclass
class Tree:
    """Its parts by their paths below the destination."""

    files: dict[str, Path] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)

    def add(self, folder: Path, name: str, follow_links: bool, above: tuple[Path, ...] = ()) -> None:
        """A link that leads nowhere, or back up, stays a link."""
        above = (*above, folder.resolve())
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            raise _unreadable(folder, error) from None
        for path in paths:
            inner = os.path.join(name, path.name)
            if path.is_symlink() and not (follow_links and path.exists() and not _leads_back(path, above)):
                self.links[inner] = os.readlink(path)
            elif path.is_dir():
                self.folders.append(inner)
                self.add(path, inner, follow_links, above)
            else:
                self.files[inner] = path


def _leads_back(link: Path, above: tuple[Path, ...]) -> bool:
    return any(folder.is_relative_to(link.resolve()) for folder in above)


async def send_file(call: Call, source: Source, dest: str, placement: Placement) -> Result:
    where = {"dest": dest, "placement": placement}
    if source.offer["size"] <= INLINE_BYTES:
        return await call.last_on_node(copy_target.put_file, offer=await source.with_content(call), **where)
    if "needs" not in (result := await call.on_node(copy_target.put_file, offer=source.offer, **where)):
        return result
    return await call.on_node(copy_target.put_file, offer=await source.with_content(call), **where)


async def send_tree(call: Call, tree: Tree, sources: list[Source], dest: str, placement: Placement) -> Result:
    put = functools.partial(call.on_node, copy_target.put_tree, dest=dest, placement=placement)
    is_small = sum(source.offer["size"] for source in sources) <= INLINE_BYTES
    offers = [await source.with_content(call) if is_small else source.offer for source in sources]
    results = [await put(offers=offers, folders=tree.folders, links=tree.links)]
    needed = set(results[0].pop("needs", ()))
    for batch in _batches([source for source in sources if source.offer["name"] in needed]):
        if not results[-1].get("failed"):
            results.append(
                await put(offers=[await source.with_content(call) for source in batch], folders=[], links={})
            )
    return results[-1] | copy_target.merged(results)


def _batches(sources: list[Source]) -> Iterator[list[Source]]:
    batch: list[Source] = []
    size = 0
    for source in sources:
        batch.append(source)
        size += source.offer["size"]
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@functools.cache
def _inspect(path: Path, *version: int) -> tuple[str, bool]:
    """Its checksum, and whether it is encrypted. Once for all nodes."""
    with path.open("rb") as file:
        return digest_of(path, "sha1"), is_encrypted(file.read(1024))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: OSError) -> BadInput:
    return BadInput(f"cannot read {path} on this machine: {error.strerror}")
