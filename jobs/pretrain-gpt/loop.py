"""The training loop, and the set-up that does not depend on how the model is spread over the ranks."""

import math
import os
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch
import torch.distributed as dist

import checkpoints
from corpus import Tokens, batch_at, load_tokens
from model import GPT

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
BETAS = (0.9, 0.95)
ADAMW = {"betas": BETAS, "weight_decay": 0.1}
MAX_GRADIENT_NORM = 1.0


class Trainer(Protocol):
    """Every rank calls each method."""

    name: str  # A checkpoint is loaded only by a trainer of the name that saved it.

    def step(self, batches: Sequence[torch.Tensor], lr: float) -> torch.Tensor:
        """One update of the weights from all the batches. Returns this rank's mean loss."""

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


def load_data(settings: Namespace) -> Tokens:
    tokens = load_tokens(settings.data, settings.text_key)
    if len(tokens) <= settings.context:
        sys.exit(f"Error: the data has {len(tokens)} bytes, too few for a context of {settings.context}.")
    return tokens


def choose_device() -> tuple[torch.device, str]:
    """With the backend that connects such devices."""
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        return device, "nccl"
    if kind := os.environ.get("CLUSTERCTL_ACCELERATOR"):
        sys.exit(
            f"Error: this run was given {kind} devices, and torch {torch.__version__} cannot use them. "
            "'clusterctl doctor JOB' says why. To train on CPUs, set -e use_cpu=true."
        )
    # At this size more threads gain little, and they fight when several nodes are one machine.
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))
    return torch.device("cpu"), "gloo"


def choose_precision(wanted: str, device: torch.device) -> str:
    if wanted == "fp16" and device.type == "cpu":
        sys.exit("Error: fp16 needs a GPU, and torch finds none here. Set 'precision' to auto, or check the driver.")
    if wanted != "auto":
        return wanted
    has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    # Ranks that chose differently would exchange tensors of different sizes.
    return "bf16" if all(checkpoints.from_every_rank(has_bf16)) else "fp32"


def build_model(settings: Namespace, device: torch.device, precision: str) -> GPT:
    """On the CPU, with the same weights on every rank."""
    torch.manual_seed(settings.seed)
    model = GPT(settings.layers, settings.width, settings.heads, settings.context)
    size = sum(parameter.numel() for parameter in model.parameters())
    report(f"{size:,} parameters, world size {dist.get_world_size()}, {device.type}, {precision}")
    return model


def train(
    trainer: Trainer, tokens: Tokens, settings: Namespace, device: torch.device, replica: int | None = None
) -> None:
    """Ranks that hold parts of one copy of the model name the same `replica`, and get the same sequences."""
    replica = dist.get_rank() if replica is None else replica
    share = settings.global_batch // settings.replicas
    report(f"{trainer.name}, global batch {settings.global_batch}, {settings.batch} in a pass on each rank")
    folder = settings.checkpoint_dir
    shape = {name: getattr(settings, name) for name in ("layers", "width", "heads", "context")}
    made_by = {"trainer": trainer.name, **shape}
    done = checkpoints.resume(folder, made_by, trainer.load)
    # Left out, it follows the number of ranks, and would change without anyone having asked for that.
    if done and not settings.is_global_batch_given:
        checkpoints.require_global_batch(folder, done, settings.global_batch)
    if done:
        report(f"resumed from step {done}")

    logged_step, logged_at = done, time.monotonic()
    for step in range(done + 1, settings.steps + 1):
        sequences = batch_at(tokens, step, replica, share, settings.context, settings.seed)
        batches = torch.from_numpy(sequences).to(device).split(settings.batch)
        loss = trainer.step(batches, learning_rate(step, settings.steps, settings.lr))

        is_last = step == settings.steps
        if step % settings.log_every == 0 or step == done + 1 or is_last:
            dist.all_reduce(loss)
            mean_loss = loss.item() / dist.get_world_size()
            rate = (step - logged_step) * settings.global_batch * settings.context / (time.monotonic() - logged_at)
            report(f"step {step}/{settings.steps}  loss {mean_loss:.4f}  tokens/s {rate:.0f}")
            logged_step, logged_at = step, time.monotonic()
        if step % settings.save_every == 0 or is_last:
            checkpoints.save(folder, step, made_by, settings.global_batch, trainer.save)
            report(f"saved step {step} in {folder.resolve()}")


def update(optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler, lr: float) -> None:
    """Clip the gradients, apply them and clear them. In fp16, a step whose gradients overflowed is skipped."""
    for group in optimizer.param_groups:
        group["lr"] = lr
    scaler.unscale_(optimizer)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()


def learning_rate(step: int, steps: int, peak: float) -> float:
    """A linear warm-up, then a cosine down to a tenth."""
    warm_up = min(max(steps // 20, 1), 2000)
    if step <= warm_up:
        return peak * step / warm_up
    return peak * (0.55 + 0.45 * math.cos(math.pi * (step - warm_up) / (steps - warm_up)))


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)
