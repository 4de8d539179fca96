"""Saving and resuming in DeepSpeed's own format, with or without storage that the nodes share."""

import os
import re
import shutil
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

import torch.distributed as dist

KEEP = 2
# Written only after every rank has finished its files.
_WHOLE = "whole"


def is_shared(folder: Path) -> bool:
    """Whether all nodes see one folder. If they do, only one of them may write the files that all need."""
    probe = folder / f".seen-by-{_from_every_rank(uuid.uuid4().hex)[0]}"
    if dist.get_rank() == 0:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
    dist.barrier()
    shared = all(_from_every_rank(probe.exists()))
    if dist.get_rank() == 0:
        probe.unlink()
    return shared


def save(engine: Any, folder: Path, step: int) -> None:
    tag = f"step{step}"
    engine.save_checkpoint(str(folder), tag=tag)
    dist.barrier()
    if int(os.environ["LOCAL_RANK"]) == 0:
        (folder / tag / _WHOLE).touch()
    dist.barrier()
    if int(os.environ["LOCAL_RANK"]) == 0:
        for old in sorted(_steps_in(folder))[:-KEEP]:
            shutil.rmtree(folder / f"step{old}", ignore_errors=True)


def resume(engine: Any, folder: Path) -> int:
    """Load the newest checkpoint that every node has whole, and return its step; 0 if there is none."""
    held: list[set[int]] = _from_every_rank(_steps_in(folder))
    common = set.intersection(*held)
    if not common:
        if any(held):
            bare = [rank for rank, steps in enumerate(held) if not steps]
            sys.exit(
                f"Error: no checkpoint in {folder} is on every node (ranks with none: {bare}). "
                "Use the nodes that wrote it, copy its files to the others, or choose another 'checkpoint_dir'."
            )
        return 0
    tag = f"step{max(common)}"
    own = {path.name for path in (folder / tag).iterdir()}
    everywhere = set.union(*_from_every_rank(own))
    shards = {name for name in everywhere if name.endswith("optim_states.pt")}
    if len(shards) != dist.get_world_size():
        sys.exit(
            f"Error: {folder / tag} has the state of {len(shards)} ranks. Resume with that many, on the same nodes."
        )
    needed = {name for name in shards if f"_pp_rank_{dist.get_rank()}_" in name}
    if missing := needed - own:
        sys.exit(f"Error: this node lacks {folder / tag / min(missing)}. Copy it here from the node that wrote it.")
    # DeepSpeed insists that every rank's shard exists, although each rank reads only its own.
    with tempfile.TemporaryDirectory() as view:
        (Path(view) / tag).mkdir()
        for name in own | shards:
            (Path(view) / tag / name).symlink_to((folder / tag / name).resolve() if name in own else os.devnull)
        loaded, _ = engine.load_checkpoint(view, tag=tag)
    if loaded is None:
        sys.exit(f"Error: DeepSpeed could not load {folder / tag}.")
    return max(common)


def _steps_in(folder: Path) -> set[int]:
    names = (marker.parent.name for marker in folder.glob(f"step*/{_WHOLE}"))
    return {int(name[4:]) for name in names if re.fullmatch(r"step\d+", name)}


def _from_every_rank(value: Any) -> list[Any]:
    gathered: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(gathered, value)
    return gathered
