"""Small facts about, and settings of, the machine that this code runs on."""

from __future__ import annotations

import contextlib
import resource
import sys

# Keep out PYTHONPATH and a stray json.py, save the time that `site` takes, and ignore the node's locale.
PYTHON_FLAGS = ("-I", "-S", "-Xutf8")
CONDA_ROOTS = (
    "~/miniconda3", "~/miniforge3", "~/anaconda3", "~/mambaforge", "~/micromamba", "~/miniconda", "~/.conda",
    "~/.local/share/mamba", "/opt/conda", "/opt/miniconda3", "/opt/miniforge3", "/opt/anaconda3",
)  # fmt: skip


def interpreter() -> str:
    return sys.executable


def raise_descriptor_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, and refuses more than 10240.
    for wanted in (hard, 10240):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
