import json
import os
from typing import Any

from clusterctl.documents.text import as_bytes
from clusterctl.errors import BadInput
from clusterctl.node.modules.files.copy_target import Placement
from clusterctl.node.modules.files.remote_copy import copy_on_node
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.actions.file_upload import Source, Tree, send_file, send_tree
from clusterctl.playbook.execution.call import Call


@module(diff=True)
async def copy(
    call: Call,
    *,
    dest: str,
    src: str | None = None,
    content: str | dict[str, Any] | list[Any] | None = None,
    remote_src: bool = False,
    mode: str | int | None = None,
    directory_mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    force: bool = True,
    follow: bool = False,
    local_follow: bool | None = None,
    backup: bool = False,
    validate: str | None = None,
    checksum: str | None = None,
    decrypt: bool = True,
    unsafe_writes: bool = False,
) -> Result:
    """Send a file, a folder or literal content, or copy from elsewhere on the node.

    A result's `src` is the source, not a temporary file. No backup is made of a file that `validate` keeps from being
    replaced. `follow` holds for every file of a folder. A device or a pipe is never replaced.
    """
    placement = Placement(
        mode=mode, directory_mode=directory_mode, owner=owner, group=group, force=force, follow=follow, backup=backup,
        validate=validate, unsafe_writes=unsafe_writes,
    )  # fmt: skip
    if (not src) == (content is None):
        raise BadInput("copy takes either 'src' or 'content'")
    if not src:
        if mode == "preserve":
            raise BadInput("'mode: preserve' needs 'src'")
        source = Source.of_content(
            "", as_bytes(content if isinstance(content, str) else json.dumps(content, default=str))
        )
        source.offer["expected"] = checksum
        return await send_file(call, source, dest, placement)
    if remote_src:
        return await call.on_node(
            copy_on_node, src=src, dest=dest, placement=placement, follow_links=bool(local_follow), checksum=checksum
        )

    path, tree = call.find(src, "files"), Tree()
    if path.is_dir():
        tree.add(path, os.path.basename(src), local_follow is not False)
    else:
        tree.files[path.name] = path
    sources = [Source.of_file(call, name, each, decrypt) for name, each in tree.files.items()]
    for source in sources:
        source.offer["expected"] = checksum
    if len(sources) == 1 and not tree.links and not tree.folders:
        result = await send_file(call, sources[0], os.path.join(dest, "") if path.is_dir() else dest, placement)
    else:
        result = await send_tree(call, tree, sources, dest, placement)
    return {"src": str(path)} | result
