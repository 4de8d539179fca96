"""The files and links with which frameworks name a checkpoint. No other file's content is ever changed."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from typing import Collection, TypedDict

from clusterctl.node.files import read_json, replace_with_link, replacing
from clusterctl.node.run.checkpoints.listing import File, Files
from clusterctl.node.run.checkpoints.names import kind_of

_MAX_BYTES = 4096
_DIGITS = re.compile(r"\d+")
_MEGATRON = "latest_checkpointed_iteration.txt"
# DeepSpeed's; Detectron2's and MMEngine's; Megatron-LM's.
_FILES = ("latest", "last_checkpoint", _MEGATRON)
# Lightning's and Composer's.
_LINKS = re.compile(r"last\.ckpt|latest-rank\d+\.pt")


class Pointer(TypedDict):
    text: str
    is_link: bool
    folder: str  # Where the job wrote it, since its text may be an absolute path.


def is_known(name: str, is_link: bool) -> bool:
    return name in _FILES or (is_link and bool(_LINKS.fullmatch(name)))


def is_pointer(path: str, file: File) -> bool:
    """A restore rewrites it, so it does no harm if it is of another save than the numbered files beside it."""
    return is_known(path, bool(file.link))


def read_pointer(path: Path, folder: str) -> Pointer | None:
    try:
        if path.is_symlink():
            return {"text": os.readlink(path), "is_link": True, "folder": folder}
        if path.is_file() and path.stat().st_size <= _MAX_BYTES:
            return {"text": os.fsdecode(path.read_bytes()), "is_link": False, "folder": folder}
    except FileNotFoundError:
        pass
    return None


def _written_name(pointer: Pointer) -> str:
    return posixpath.basename(pointer["text"].strip().rstrip("/"))


def named_by(name: str, pointer: Pointer) -> str:
    written = _written_name(pointer)
    return f"iter_{written:0>7}" if name == _MEGATRON and written.isdigit() else written


def redirected(name: str, pointer: Pointer, entries: Collection[str], folder: Path) -> Pointer:
    """The pointer as the job would have written it in `folder`, for the checkpoint with these entries."""
    old, target = _written_name(pointer), named_by(name, pointer)
    alike = [each for each in sorted(entries) if kind_of(each) == kind_of(target)]
    if not old or not alike:
        return pointer
    # Of several ranks' files, the one that ends in the same number.
    new = max(alike, key=lambda each: (each == target, _DIGITS.findall(each)[-1:] == _DIGITS.findall(old)[-1:]))
    if old != target:
        new = old if new == target else str(int(new[len("iter_") :]))
    before, _, after = pointer["text"].rpartition(old)
    if before == pointer["folder"] + "/":
        before = f"{folder}/"
    return {"text": before + new + after, "is_link": pointer["is_link"], "folder": pointer["folder"]}


def write_pointer(path: Path, pointer: Pointer) -> None:
    if pointer["is_link"]:
        replace_with_link(path, pointer["text"])
    else:
        with replacing(path, 0o666) as file:
            file.write(os.fsencode(pointer["text"]))


def referred_to(files: Files, sources: dict[str, str], folder: Path, with_pointers: bool) -> set[str]:
    """The paths that a save names, which may be earlier checkpoints. `sources` says where its files can be read."""
    found = set()
    for path, file in files.items():
        if is_pointer(path, file) and not with_pointers:
            continue
        if file.link:
            found.add(os.path.relpath(os.path.join(folder, posixpath.dirname(path), file.link), folder))
        elif path in _FILES and (pointer := read_pointer(Path(sources[path]), str(folder))):
            found.add(named_by(path, pointer))
        elif path.endswith("/trainer_state.json"):  # At its end, Transformers may load the best checkpoint.
            state = read_json(Path(sources[path]))
            best = state.get("best_model_checkpoint") if isinstance(state, dict) else None
            found.add(posixpath.basename(str(best).rstrip("/")))
    return found
