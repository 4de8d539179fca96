import asyncio
import hashlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from clusterctl.errors import BadInput, NodeError
from clusterctl.node.files import digest_of, md5_of, replacing
from clusterctl.node.modules.attributes import inherit
from clusterctl.node.modules.files.fetch_source import PIECE_BYTES, describe_source, read_piece
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.node.refusal import describe_os_error
from clusterctl.playbook.execution.call import Call

_PIECES_IN_FLIGHT = 4


@module(check=False)
async def fetch(
    call: Call, *, src: str, dest: str, flat: bool = False, fail_on_missing: bool = True, validate_checksum: bool = True
) -> Result:
    """Bring a file from the node to this machine.

    Where it is written never depends on the node's answer, so a `src` that starts with `~` needs `flat`. A `src` that
    would lead out of `DEST/NODE` is refused. A file that fails its checksum is not kept.
    """
    if not src or not dest:
        raise BadInput("'src' and 'dest' of fetch must not be empty")
    folder = os.path.join(call.scope.get("playbook_dir", call.folders[-1]), os.path.expanduser(dest))
    target = local_path(folder, str(call.scope["inventory_hostname"]), src, flat)
    found = await call.on_node(describe_source, src=src)
    if found.get("failed"):
        return {"failed": True, "msg": found.get("msg")}
    if "problem" in found:
        result = {"changed": False, "msg": found["problem"]}
        return result | {"failed": True} if fail_on_missing else result | {"file": src}
    try:
        if target.is_dir():
            raise BadInput(f"{target} is a folder on this machine", "End 'dest' with a slash to fetch into it.")
        if target.is_file() and digest_of(target, "sha1") == found["checksum"]:
            result = {"changed": False, "checksum": found["checksum"], "file": src}
        else:
            checksum = await _download(call, found, Path(os.path.realpath(target)), validate_checksum)
            result = {
                "changed": True,
                "checksum": checksum,
                "remote_checksum": found["checksum"],
                "remote_md5sum": None,
            }
        return result | {"dest": str(target), "md5sum": await asyncio.to_thread(md5_of, target)}
    except OSError as error:
        raise BadInput(f"cannot write on this machine: {describe_os_error(error)}") from None


def local_path(dest: str, node: str, src: str, flat: bool) -> Path:
    """`src` can come from a node's output, such as that of `find`."""
    if flat and not dest.endswith("/"):
        return Path(os.path.normpath(dest))
    if src.startswith("~") and not flat:
        raise BadInput(f"the node would decide where '{src}' is written", "Give its whole path, or 'flat: true'.")
    root = Path(os.path.normpath(dest if flat else f"{dest}/{node}"))
    target = Path(os.path.normpath(f"{root}/{os.path.basename(src) if flat else src}"))
    if "\0" in src or root not in target.parents or not root.is_relative_to(os.path.normpath(dest)):
        raise BadInput(f"'{src}' would not be written inside {root}", "Name the file without '..'.")
    return target


async def _download(call: Call, found: Result, target: Path, validate_checksum: bool) -> str:
    if target.exists() and not target.is_file():
        raise BadInput(f"{target} on this machine is not a regular file, so it is not replaced")
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha1()
    with replacing(target, 0o666) as file:
        if target.exists():
            inherit(target, file.fileno())
        async for piece in _pieces(call, found):
            file.write(piece)
            digest.update(piece)
        if validate_checksum and digest.hexdigest() != found["checksum"]:
            raise NodeError(f"{found['path']} changed while it was fetched", "'validate_checksum: false' accepts that.")
    return digest.hexdigest()


async def _pieces(call: Call, found: Result) -> AsyncIterator[bytes]:
    yield found["first"]
    agent, size, step = await call.agent(), found["size"], PIECE_BYTES * _PIECES_IN_FLIGHT
    for start in range(len(found["first"]), size, step):
        offsets = range(start, min(start + step, size), PIECE_BYTES)
        reads = (agent.call(read_piece, found["path"], at, min(PIECE_BYTES, size - at)) for at in offsets)
        for piece in await asyncio.gather(*reads):
            if not piece:
                return
            yield piece
