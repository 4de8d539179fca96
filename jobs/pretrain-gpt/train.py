"""Pre-train a GPT with DeepSpeed ZeRO: NCCL and bf16 on GPUs, Gloo and fp32 on CPUs. job.yaml has the defaults."""

import argparse
import logging
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import deepspeed
import torch
import torch.distributed as dist

import checkpoints
from corpus import batch_at, load_tokens
from model import GPT


def parse_arguments() -> argparse.Namespace:
    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError
        return int(text)

    parser = argparse.ArgumentParser(description=__doc__, usage=argparse.SUPPRESS)
    for name in ("steps", "layers", "width", "heads", "context", "batch", "save-every", "log-every"):
        parser.add_argument(f"--{name}", type=positive, required=True)
    for name, kind in (
        ("lr", float),
        ("seed", int),
        ("data", str),
        ("text-key", str),
        ("checkpoint-dir", Path),
    ):
        parser.add_argument(f"--{name}", type=kind, required=True)
    arguments = parser.parse_args()
    if arguments.width % arguments.heads:
        parser.error(f"width ({arguments.width}) must be a multiple of heads ({arguments.heads})")
    return arguments


def join_the_run() -> torch.device:
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")
        # DeepSpeed would spend a minute compiling a shared-memory all-reduce, and has no public switch for it.
        deepspeed.ops.__compatible_ops__ = {}
        # At this size more threads gain little, and they fight when several nodes are one machine.
        torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))
    deepspeed.init_distributed("nccl" if device.type == "cuda" else "gloo", verbose=False)
    return device


def build_engine(arguments: argparse.Namespace, device: torch.device) -> Any:
    torch.manual_seed(arguments.seed)
    model = GPT(arguments.layers, arguments.width, arguments.heads, arguments.context)
    use_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    precision = "bf16" if use_bf16 else "fp32"
    size = sum(parameter.numel() for parameter in model.parameters())
    report(f"{size:,} parameters, world size {dist.get_world_size()}, {device.type}, {precision}")
    config = {
        "train_micro_batch_size_per_gpu": arguments.batch,
        # torch's own AdamW, since DeepSpeed's has to be compiled.
        "optimizer": {
            "type": "AdamW",
            "params": {"betas": [0.9, 0.95], "weight_decay": 0.1, "torch_adam": True},
        },
        "zero_optimization": {"stage": 2, "reduce_bucket_size": min(size, 500_000_000)},
        "bf16": {"enabled": use_bf16},
        "gradient_clipping": 1.0,
        "checkpoint": {"use_node_local_storage": not checkpoints.is_shared(arguments.checkpoint_dir)},
    }
    return deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)[0]


def learning_rate(step: int, steps: int, peak: float) -> float:
    """A linear warm-up, then a cosine down to a tenth."""
    warm_up = min(max(steps // 20, 1), 2000)
    if step <= warm_up:
        return peak * step / warm_up
    return peak * (0.55 + 0.45 * math.cos(math.pi * (step - warm_up) / (steps - warm_up)))


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.checkpoint_dir = arguments.checkpoint_dir.expanduser()
    tokens = load_tokens(arguments.data, arguments.text_key)
    if len(tokens) <= arguments.context:
        sys.exit(f"Error: the data has {len(tokens)} bytes, too few for a context of {arguments.context}.")
    device = join_the_run()
    engine = build_engine(arguments, device)
    done = checkpoints.resume(engine, folder)
    if done:
        report(f"resumed from step {done}")

    tokens_a_step = arguments.batch * arguments.context * dist.get_world_size()
    logged_step, logged_at = done, time.monotonic()
    for step in range(done + 1, arguments.steps + 1):
        for group in engine.optimizer.param_groups:
            group["lr"] = learning_rate(step, arguments.steps, arguments.lr)
        sequences = batch_at(tokens, step, dist.get_rank(), arguments.batch, arguments.context, arguments.seed)
        loss = engine(torch.from_numpy(sequences).to(device))
        engine.backward(loss)
        engine.step()

        is_last = step == arguments.steps
        if step % arguments.log_every == 0 or step == done + 1 or is_last:
            total = loss.detach().clone()
            dist.all_reduce(total)
            mean_loss = total.item() / dist.get_world_size()
            rate = (step - logged_step) * tokens_a_step / (time.monotonic() - logged_at)
            report(f"step {step}/{arguments.steps}  loss {mean_loss:.4f}  tokens/s {rate:.0f}")
            logged_step, logged_at = step, time.monotonic()
        if step % arguments.save_every == 0 or is_last:
            checkpoints.save(engine, folder, step)
            report(f"saved step {step} in {folder.resolve()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
