"""An all-reduce across every rank."""

import argparse
import importlib
import os
import socket

import torch
import torch.distributed as dist


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--greeting", default="Hello")
    greeting = parser.parse_args().greeting

    device = torch.device("cpu")
    given = os.environ.get("CLUSTERCTL_ACCELERATOR")  # Where it is set, the CPU would prove nothing.
    if given == "ascend":
        importlib.import_module("torch_npu")
    if given or torch.cuda.is_available():
        device = torch.device("npu" if given == "ascend" else "cuda", int(os.environ["LOCAL_RANK"]))
        getattr(torch, device.type).set_device(device)
    dist.init_process_group({"cpu": "gloo", "cuda": "nccl", "npu": "hccl"}[device.type])
    rank, world_size = dist.get_rank(), dist.get_world_size()

    total = torch.tensor([rank + 1], device=device)
    dist.all_reduce(total)
    print(f"{greeting} from rank {rank} of {world_size}, on {socket.gethostname()} ({device})")
    print(f"The sum of 1 to {world_size} is {total.item()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
