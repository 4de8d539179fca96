"""Answers the one question that scripts written for Slurm ask to find their first node."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def main(path: Path) -> str | None:
    verb, noun, nodes = [*sys.argv[3:], "", "", ""][:3]
    if verb != "show" or noun not in ("hostname", "hostnames"):
        return "This run is not under Slurm. Its scontrol knows only 'show hostnames'."
    print(*(nodes or os.environ["SLURM_JOB_NODELIST"]).split(","), sep="\n")
    return None
