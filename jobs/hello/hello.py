"""An all-reduce across every rank."""

import argparse
import os
import socket

import torch
import torch.distributed as dist


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--greeting", default="Hello")
    greeting = parser.parse_args().greeting

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()

    total = torch.tensor([rank + 1], device=device)
    dist.all_reduce(total)
    print(f"{greeting} from rank {rank} of {world_size}, on {socket.gethostname()} ({device})")
    print(f"The sum of 1 to {world_size} is {total.item()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
