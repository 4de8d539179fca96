"""The controller's half of `copy` and `template`."""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from clusterctl.documents.text import as_bytes
from clusterctl.errors import BadInput
from clusterctl.node.files import digest_of
from clusterctl.node.modules.files import file as paths
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.call import Call
from clusterctl.templating import ansible
from clusterctl.transfer.upload import stage

# A file up to this size travels with the question whether it differs, which saves a round trip.
INLINE_BYTES = 128 * 1024


@module(diff=True)
async def copy(
    call: Call,
    *,
    dest: str,
    src: str | None = None,
    content: str | dict[str, Any] | list[Any] | None = None,
    force: bool = True,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
) -> Result:
    """Send a file, a folder or literal content."""
    options = {"force": force, "mode": mode, "owner": owner, "group": group}
    if (src is None) == (content is None):
        raise BadInput("copy takes either 'src' or 'content'")
    if src is None:
        return await _put_content(
            call, as_bytes(content if isinstance(content, str) else json.dumps(content)), dest, None, options
        )
    source = call.find(src, "files")
    if not source.is_dir():
        return await _put_file(call, source, dest, options)
    root = dest if src.endswith("/") else os.path.join(dest, source.name)
    results = []
    for folder, _, names in os.walk(source, followlinks=True):
        target = os.path.normpath(os.path.join(root, os.path.relpath(folder, source)))
        results.append(await call.on_node(paths.file, path=target, state="directory", owner=owner, group=group))
        for name in sorted(names):
            if not results[-1].get("failed"):
                results.append(await _put_file(call, Path(folder, name), f"{target}/", options))
        if results[-1].get("failed"):
            return results[-1]
    return {"changed": any(result["changed"] for result in results), "dest": dest}


@module(diff=True)
async def template(
    call: Call,
    *,
    src: str,
    dest: str,
    force: bool = True,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
) -> Result:
    """Render a Jinja file and send the result."""
    source = call.find(src, "templates")
    content = as_bytes(ansible.render_file(source, call.scope))
    options = {"force": force, "mode": mode, "owner": owner, "group": group}
    return await _put_content(call, content, dest, source.name, options)


async def _put_content(call: Call, content: bytes, dest: str, name: str | None, options: dict[str, Any]) -> Result:
    checksum = hashlib.sha1(content).hexdigest()
    return await call.on_node(paths.put, dest=dest, name=name, checksum=checksum, content=content, **options)


async def _put_file(call: Call, source: Path, dest: str, options: dict[str, Any]) -> Result:
    try:
        status = source.stat()
        if status.st_size <= INLINE_BYTES:
            return await _put_content(call, source.read_bytes(), dest, source.name, options)
        checksum = _checksum(source, status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise BadInput(f"cannot read {source} on this machine: {error.strerror}") from None
    put = functools.partial(call.on_node, paths.put, dest=dest, name=source.name, checksum=checksum, **options)
    result = await put()
    return await put(incoming=await stage(await call.agent(), source)) if result.get("needs_content") else result


@functools.lru_cache(maxsize=1024)
def _checksum(path: Path, *version: int) -> str:
    """Once for all nodes."""
    return digest_of(path, "sha1")
