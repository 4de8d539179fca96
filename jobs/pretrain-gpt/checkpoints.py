"""A folder of checkpoints, `step100` and so on, with or without storage that the nodes share."""

import json
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch.distributed as dist

KEEP = 2
# Written only after every rank has finished its files. It says what made them.
_WHOLE = "whole"
_MEANING_OF_EMPTY = {"made_by": {"trainer": "ZeRO-2"}}
_CHUNK_BYTES = 64 * 1024**2


def is_shared(folder: Path) -> bool:
    """Whether all nodes see one folder. If they do, only one of them may write the files that all need."""
    probe = folder / f".seen-by-{from_every_rank(uuid.uuid4().hex)[0]}"
    if dist.get_rank() == 0:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
    dist.barrier()
    shared = all(from_every_rank(probe.exists()))
    if dist.get_rank() == 0:
        probe.unlink()
    return shared


def is_first_on_its_node() -> bool:
    return int(os.environ["LOCAL_RANK"]) == 0


def write_whole(file: Path, write: Callable[[Path], object]) -> None:
    """Safe even where several nodes write the same file."""
    unfinished = file.with_name(f".{file.name}.{dist.get_rank()}")
    write(unfinished)
    with unfinished.open("rb") as written:
        os.fsync(written.fileno())
    unfinished.replace(file)


def save(
    folder: Path, step: int, made_by: Mapping[str, object], global_batch: int, write: Callable[[Path], None]
) -> None:
    checkpoint = folder / f"step{step}"
    checkpoint.mkdir(parents=True, exist_ok=True)
    write(checkpoint)
    dist.barrier()
    if is_first_on_its_node():
        note = json.dumps({"made_by": made_by, "ranks": dist.get_world_size(), "global_batch": global_batch})
        write_whole(checkpoint / _WHOLE, lambda file: file.write_text(note))
    dist.barrier()
    if is_first_on_its_node():
        for old in sorted(_steps_in(folder))[:-KEEP]:
            shutil.rmtree(folder / f"step{old}", ignore_errors=True)


def resume(folder: Path, made_by: Mapping[str, object], read: Callable[[Path], None]) -> int:
    """Load the newest checkpoint that every node has whole, and return its step; 0 if there is none."""
    held: list[set[int]] = from_every_rank(_steps_in(folder))
    common = set.intersection(*held)
    if not common:
        if any(held):
            bare = [rank for rank, steps in enumerate(held) if not steps]
            sys.exit(
                f"Error: no checkpoint in {folder} is on every node (ranks with none: {bare}). "
                "Use the nodes that wrote it, copy its files to the others, or choose another 'checkpoint_dir'."
            )
        return 0
    checkpoint = folder / f"step{max(common)}"
    for name, saved in _note_of(checkpoint)["made_by"].items():
        if saved != made_by.get(name):
            sys.exit(
                f"Error: {checkpoint} was saved with {name} {saved}, and this run has {made_by.get(name)}. "
                "Resume with the same, or choose another 'checkpoint_dir'."
            )
    read(checkpoint)
    return max(common)


def require_global_batch(folder: Path, step: int, global_batch: int) -> None:
    checkpoint = folder / f"step{step}"
    if (saved := _note_of(checkpoint).get("global_batch", global_batch)) != global_batch:
        sys.exit(
            f"Error: {checkpoint} was trained with a global batch of {saved}, and this run would have {global_batch}. "
            f"Set -e global_batch={saved}, or to another number if you mean to change it."
        )


def require_shards(checkpoint: Path, pattern: str) -> set[str]:
    """The names of all ranks' files, once it is sure that this rank has its own. `{}` in the pattern is the rank."""
    here = {path.name for path in checkpoint.glob(pattern.format("*"))}
    shards: set[str] = set.union(*from_every_rank(here))
    ranks = _note_of(checkpoint).get("ranks", len(shards))
    if ranks != dist.get_world_size():
        sys.exit(f"Error: {checkpoint} has the state of {ranks} ranks. Resume with that many, on the same nodes.")
    own = pattern.format(dist.get_rank())
    if not any(checkpoint.glob(own)):
        sys.exit(f"Error: this node lacks {checkpoint / own}. Copy that rank's files from the node that wrote them.")
    return shards


@contextmanager
def gathered(checkpoint: Path) -> Iterator[Path]:
    """A temporary folder with all nodes' files of the checkpoint: links to this node's, and copies of the others."""
    held: list[set[str]] = from_every_rank({path.name for path in checkpoint.iterdir() if path.is_file()})
    first_here = dist.get_rank() - int(os.environ["LOCAL_RANK"])
    # Not among the checkpoints, where the copies would look like a new save, nor in /tmp, which may be memory.
    with tempfile.TemporaryDirectory(prefix=".gathered-", dir=".") as own:
        view = Path(from_every_rank(os.path.abspath(own))[first_here])
        for name in sorted(set.union(*held)):
            holders = [rank for rank, names in enumerate(held) if name in names]
            if is_first_on_its_node() and first_here in holders:
                (view / name).symlink_to((checkpoint / name).resolve())
            if len(holders) < len(held):
                is_wanted = is_first_on_its_node() and first_here not in holders
                _broadcast_file(checkpoint / name, holders[0], view / name if is_wanted else Path(os.devnull))
        dist.barrier()
        yield view
        dist.barrier()


def _broadcast_file(file: Path, sender: int, copy: Path) -> None:
    with open(file if dist.get_rank() == sender else os.devnull, "rb") as source, copy.open("wb") as target:
        while True:
            chunk = [source.read(_CHUNK_BYTES)]
            dist.broadcast_object_list(chunk, src=sender)
            if not chunk[0]:
                return
            target.write(chunk[0])


def from_every_rank(value: Any) -> list[Any]:
    gathered: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(gathered, value)
    return gathered


def _note_of(checkpoint: Path) -> dict[str, Any]:
    text = (checkpoint / _WHOLE).read_text()
    return json.loads(text) if text else _MEANING_OF_EMPTY


def _steps_in(folder: Path) -> set[int]:
    names = (marker.parent.name for marker in folder.glob(f"step*/{_WHOLE}"))
    return {int(name[4:]) for name in names if re.fullmatch(r"step\d+", name)}
