"""Counting a node's accelerators."""

from __future__ import annotations

import subprocess

from clusterctl.node.refusal import Refusal

_TIMEOUT = 30
_NO_DEVICES = "No devices"


def count_accelerators() -> int:
    """A broken driver is an error: taking it for zero would quietly train on the CPU."""
    fix = "Mend the driver, or set 'slots' for this node in the inventory."
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=_TIMEOUT, errors="replace")
    except FileNotFoundError:
        return 0
    except subprocess.TimeoutExpired:
        raise Refusal(f"nvidia-smi did not answer within {_TIMEOUT} s", fix) from None
    said = (listing.stdout + listing.stderr).strip()
    if listing.returncode != 0 and _NO_DEVICES not in said:
        raise Refusal(f"nvidia-smi failed: {said.splitlines()[0] if said else listing.returncode}", fix)
    return sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
