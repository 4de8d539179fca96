from __future__ import annotations

import hashlib
import time
from dataclasses import replace
from pathlib import Path

from clusterctl.node.files import digest_of, md5_of
from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.file_writer import back_up
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.modules.transfers import download_file
from clusterctl.node.modules.transfers.checksums import Checksum, expected_checksum
from clusterctl.node.modules.transfers.http import open_url, request_from
from clusterctl.node.modules.transfers.response import Response
from clusterctl.node.modules.transfers.urls import without_password


@module(aliases={"username": "url_username", "password": "url_password"}, secrets=("url_password",))
def get_url(
    task: Task,
    *,
    url: str,
    dest: str,
    checksum: str = "",
    force: bool = False,
    backup: bool = False,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    headers: dict[str, str] | None = None,
    unredirected_headers: list[str] | None = None,
    http_agent: str = "clusterctl",
    url_username: str | None = None,
    url_password: str | None = None,
    force_basic_auth: bool = False,
    use_netrc: bool = True,
    timeout: int = 10,
    validate_certs: bool = True,
    client_cert: str | None = None,
    client_key: str | None = None,
    use_proxy: bool = True,
    decompress: bool = True,
) -> Result:
    """Download a file to the node.

    The login and the task's own headers go only to the server of `url`: not to another that it redirects to, or that
    has the checksum. Mode and owner are set even when the server says that the file has not changed. The result has no
    `src`, and its `url` has no password. FTP has never been tried against a server.
    """
    request = request_from(locals())
    path = task.path(dest)
    attributes = Attributes.parse(task, mode, owner, group)
    result: Result = {"url": without_password(url), "dest": str(path), "elapsed": 0}
    started = time.monotonic()
    try:
        if dest.endswith("/") and not path.is_dir() and not task.check:
            raise Failed(f"the folder {path} does not exist: create it first")
        expected = expected_checksum(task, checksum, request) if checksum else None
        if expected and not force and path.is_file() and expected.of(path) == expected.digest:
            result.update(changed=attributes.apply(task, path), checksum_src=None, checksum_dest=None)
        else:
            caching = download_file.cache_headers(path, force or bool(expected and path.is_file()))
            request = replace(request, method="HEAD" if task.check else "GET", headers={**caching, **request.headers})
            with open_url(task, request) as response:
                result.update(_take(task, response, path, expected, attributes, backup))
    except Failed as failure:
        raise Failed(failure.problem, **{**result, **failure.values}) from None
    return {**result, "elapsed": int(time.monotonic() - started), **summary_of(Path(result["dest"]))}


def _take(
    task: Task, response: Response, dest: Path, expected: Checksum | None, attributes: Attributes, backup: bool
) -> Result:
    if response.status == 304 and dest.is_file() and not expected:
        return {"changed": attributes.apply(task, dest), "status_code": 304, "msg": response.summary}
    response.require_success(status_code=response.status, response=response.summary)
    target = download_file.target_of(dest, response)
    result: Result = {"dest": str(target), "checksum_dest": digest_of(target, "sha1") if target.is_file() else None}
    if task.check:
        download_file.require_place_for(target)
        # The answer to HEAD is empty, so only a local file can be seen to be the same.
        digest = hashlib.sha1()
        for block in response.blocks():
            digest.update(block)
        changed = digest.hexdigest() != result["checksum_dest"] or attributes.apply(task, target)
        return {**result, "changed": changed, "checksum_src": digest.hexdigest()}
    with download_file.received(task, response, target) as temporary:
        result["checksum_src"] = digest_of(temporary, "sha1")
        if expected and (found := expected.of(temporary)) != expected.digest:
            problem = f"the download's {expected.algorithm} is {found}, not {expected.digest}, so it was thrown away"
            raise Failed(problem, **result)
        if result["checksum_src"] == result["checksum_dest"]:
            result["changed"] = attributes.apply(task, target)
        else:
            if backup and target.exists():
                result["backup_file"] = str(back_up(target))
            download_file.move_into_place(task, temporary, target, attributes)
            result["changed"] = True
    return {**result, "status_code": response.status, "md5sum": md5_of(target), "msg": response.summary}
