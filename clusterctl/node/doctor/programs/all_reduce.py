"""One rank of a timed all-reduce: first among all ranks, then among those of each pair of nodes, in rounds."""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

_FIRST_BYTES = 256 * 1024
_ENOUGH_SECONDS = 0.2
_REPEATS = 4


def report(**facts: Any) -> None:
    os.write(1, f"\nclusterctl-doctor {json.dumps(facts)}\n".encode())


def timed(size: int, device: Any, group: Any, ranks: int) -> float:
    """As long as the slowest rank took, so that all come to the same decisions."""
    values = torch.ones(size // 4, device=device)
    dist.all_reduce(signal := torch.zeros(1, device=device), group=group)
    signal.item()  # On an accelerator, only reading a result waits for it.
    began = time.monotonic()
    dist.all_reduce(values, group=group)
    values[0].item()
    seconds = torch.tensor([time.monotonic() - began], device=device)
    if not values.min().item() == values.max().item() == ranks:
        raise RuntimeError("the sum is wrong")
    dist.all_reduce(seconds, op=dist.ReduceOp.MAX, group=group)
    return float(seconds.item())


def bus_bandwidth(device: Any, group: Any, most_bytes: int) -> tuple[float, int]:
    """In bytes a second, as nccl-tests reckons it, and the size of the message. A slow link gets a small one."""
    ranks, size = dist.get_world_size(group), _FIRST_BYTES
    timed(size, device, group, ranks)  # It also makes the connections.
    while size < most_bytes and timed(size, device, group, ranks) < _ENOUGH_SECONDS:
        size *= 4
    best = min(timed(size, device, group, ranks) for _ in range(_REPEATS))
    return size / best * 2 * (ranks - 1) / ranks, size


def main(backend: str, most_bytes: int, seconds: float, rounds: list[list[list[int]]]) -> None:
    device = torch.device("cpu")
    if backend != "gloo":
        if backend == "hccl":
            importlib.import_module("torch_npu")
        device = torch.device("npu" if backend == "hccl" else "cuda", int(os.environ["LOCAL_RANK"]))
        getattr(torch, device.type).set_device(device)
    dist.init_process_group(backend, timeout=timedelta(seconds=seconds))
    rate, size = bus_bandwidth(device, None, most_bytes)
    paired = []
    for pairs in rounds:
        groups = [(ranks, dist.new_group(ranks)) for ranks in pairs]  # Every rank has to ask for every group.
        own = next((group for ranks, group in groups if dist.get_rank() in ranks), None)
        paired.append(None if own is None else bus_bandwidth(device, own, most_bytes)[0])
    dist.all_reduce(last := torch.zeros(1, device=device))  # Rank 0 keeps the store, and must not leave first.
    last.item()
    report(rate=rate, size=size, paired=paired)
    dist.destroy_process_group()


if __name__ == "__main__":
    try:
        main(**json.loads(sys.argv[1]))
    except Exception as error:
        lines = str(error).strip().splitlines()
        # NCCL ends its message with the cause.
        report(problem=f"{type(error).__name__}: {' '.join(dict.fromkeys(lines[:1] + lines[-1:]))}"[:500])
        os._exit(1)
