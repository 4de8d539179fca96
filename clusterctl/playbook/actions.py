"""Modules that run on the controller, and the controller's half of those that send files."""

import functools
import hashlib
import json
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clusterctl.documents.text import as_bytes, read_text
from clusterctl.documents.values import Text
from clusterctl.errors import BadInput, Place
from clusterctl.node.files import digest_of
from clusterctl.node.modules import paths, task
from clusterctl.node.modules.task import Result
from clusterctl.playbook.outcome import MEANINGFUL, SHOWN
from clusterctl.session.agent import Agent
from clusterctl.templating import ansible
from clusterctl.templating.scope import Scope, UndefinedVariable
from clusterctl.transfer.upload import stage

# A file up to this size travels with the question whether it differs, which saves a round trip.
INLINE_BYTES = 128 * 1024


@dataclass(frozen=True)
class Call:
    """One task on one node."""

    scope: Scope
    place: Place
    folders: tuple[Path, ...]
    written: dict[str, Any]  # The arguments before templating.
    settings: dict[str, Any]  # The node's `Task`.
    agent: Callable[[], Awaitable[Agent]]

    async def on_node(self, function: Callable[..., Result], **arguments: Any) -> Result:
        agent = await self.agent()
        return await agent.call(task.perform, function.__module__, function.__name__, self.settings, arguments)

    def find(self, name: str, subfolder: str) -> Path:
        name = os.path.expanduser(name)
        for folder in self.folders:
            for path in (folder / subfolder / name, folder / name):
                if name and path.exists():
                    return path
        raise BadInput(f"cannot find '{name}' on this machine", f"It was looked for in {self.folders[0] / subfolder}.")


async def debug(call: Call, *, msg: Any = "Hello world!", var: str | None = None) -> Result:
    """Show a message or a variable."""
    if var is None:
        return {"msg": msg, SHOWN: msg if isinstance(msg, str) else json.dumps(msg, indent=2, default=str)}
    try:
        value = ansible.evaluate(var, call.scope, call.place)
    except UndefinedVariable:
        value = "(not defined)"
    return {SHOWN: f"{var}: {json.dumps(value, indent=2, default=str)}"} | ({} if var in MEANINGFUL else {var: value})


async def fail(call: Call, *, msg: str = "Failed as requested from task") -> Result:
    """Fail the node."""
    return {"failed": True, "msg": msg}


async def assert_that(call: Call, *, that: Any, fail_msg: str | None = None, quiet: bool = False) -> Result:
    """Fail the node unless all of the conditions hold."""
    written = call.written["that"]
    for condition in written if isinstance(written, list) else [written]:
        if not isinstance(condition, Text | bool):
            raise BadInput("'that' takes a condition or a list of them")
        if not ansible.holds(condition, call.scope):
            return {"failed": True, "assertion": str(condition), "msg": fail_msg or f"not true: {condition}"}
    return {}


async def set_fact(call: Call, /, **variables: Any) -> Result:
    """Set variables for the node."""
    return {"ansible_facts": variables}


async def copy(
    call: Call,
    *,
    dest: str,
    src: str | None = None,
    content: str | None = None,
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
        return await _put_content(call, as_bytes(content or ""), dest, None, options)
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
    content = as_bytes(ansible.render_file(read_text(source), str(source), call.scope))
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
