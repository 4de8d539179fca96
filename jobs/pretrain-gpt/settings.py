"""The command line. The job file has the defaults, and says what each setting means."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path


def parse_settings(
    parser: argparse.ArgumentParser, ranks_per_replica: Callable[[argparse.Namespace], int] = lambda settings: 1
) -> argparse.Namespace:
    """Afterwards `global_batch` is `batch` x `passes` x `replicas`, the number of data-parallel copies of the model."""
    parser.usage = argparse.SUPPRESS
    for name in ("steps", "layers", "width", "heads", "context", "batch", "save-every", "log-every"):
        parser.add_argument(f"--{name}", type=positive, required=True)
    for name, kind in (("lr", float), ("seed", int), ("data", str), ("text-key", str), ("checkpoint-dir", Path)):
        parser.add_argument(f"--{name}", type=kind, required=True)
    parser.add_argument("--global-batch", type=int, default=0)
    parser.add_argument("--precision", choices=("auto", "fp32", "bf16", "fp16"), default="auto")
    settings = parser.parse_args()
    settings.checkpoint_dir = settings.checkpoint_dir.expanduser()
    if settings.width % settings.heads:
        parser.error(f"width ({settings.width}) must be a multiple of heads ({settings.heads})")

    replicas = settings.replicas = int(os.environ["WORLD_SIZE"]) // ranks_per_replica(settings)
    settings.is_global_batch_given = bool(settings.global_batch)
    settings.global_batch = settings.global_batch or settings.batch * replicas
    settings.batch = min(settings.batch, settings.global_batch // replicas)
    if settings.batch < 1 or settings.global_batch % (settings.batch * replicas):
        parser.error(f"global-batch ({settings.global_batch}) cannot be split into equal batches on {replicas} ranks")
    settings.passes = settings.global_batch // (settings.batch * replicas)
    return settings


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)
