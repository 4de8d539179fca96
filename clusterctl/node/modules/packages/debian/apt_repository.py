from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from clusterctl.node.modules.attributes import Attributes, diff_of
from clusterctl.node.modules.file_writer import text_of, write_or_remove
from clusterctl.node.modules.packages.debian import source_lines
from clusterctl.node.modules.packages.debian.apt_get import AptGet
from clusterctl.node.modules.packages.debian.ppa import Ppa
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_MAIN_LIST = Path("/etc/apt/sources.list")
_MORE_LISTS = Path("/etc/apt/sources.list.d")


@module({"update-cache": "update_cache"}, diff=True, edits=True)
def apt_repository(
    task: Task,
    *,
    repo: str,
    state: Literal["present", "absent"] = "present",
    filename: str | None = None,
    mode: str | int | None = None,
    codename: str | None = None,
    update_cache: bool = True,
    update_cache_retries: int = 5,
    update_cache_retry_max_delay: int = 12,
    validate_certs: bool = True,
) -> Result:
    """Add or remove a line of apt's sources. If apt then cannot update, the change is taken back.

    It needs no python3-apt. Other lines keep their spacing, and other files their mode. `ppa:` has never run against
    Launchpad itself.
    """
    ppa = Ppa.parse(repo, codename) if repo.startswith("ppa:") else None
    source = ppa.source if ppa else source_lines.source_in(repo)
    if not source or repo.lstrip().startswith("#") or "\n" in repo.strip():
        raise Failed("'repo' must be one line that starts with deb, deb-src or ppa:")
    stem = filename or (ppa.file_stem if ppa else source_lines.file_stem(source))
    before = {path: text_of(path) for path in [_MAIN_LIST, *sorted(_MORE_LISTS.glob("*.list"))]}
    edits = _edits(before, source, state == "present", _MORE_LISTS / f"{stem}.list")
    if edits and ppa and state == "present" and not task.check:
        ppa.trust(task, validate_certs)

    diffs = [diff_of(task, path, os.fsencode(text)) for path, text in edits.items()]
    for path, text in edits.items():
        attributes = Attributes.parse(task, 0o644 if mode is None and not path.exists() else mode, None, None)
        write_or_remove(task, path, text, attributes)
    if edits and update_cache and not task.check:
        try:
            AptGet(task).update(update_cache_retries, update_cache_retry_max_delay)
        except Failed as failure:
            for path in edits:
                write_or_remove(task, path, before.get(path, ""))
            raise Failed(f"the change was taken back: {failure.problem}") from None
    return {
        "changed": bool(edits),
        "repo": repo,
        "state": state,
        "sources_added": [str(path) for path in edits if not before.get(path)],
        "sources_removed": [str(path) for path, text in edits.items() if not text],
        **({"diff": [each["diff"] for each in diffs]} if task.diff and edits else {}),
    }


def _edits(texts: dict[Path, str], source: str, wanted: bool, own: Path) -> dict[Path, str]:
    active = [path for path, text in texts.items() if source_lines.has(text, source, even_disabled=False)]
    if not wanted:
        return {path: source_lines.without(texts[path], source) for path in active}
    if active:
        return {}
    for path, text in texts.items():
        if source_lines.has(text, source, even_disabled=True):
            return {path: source_lines.enabled(text, source)}
    return {own: source_lines.appended(texts.get(own) or text_of(own), source)}
