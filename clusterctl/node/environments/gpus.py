"""Finding out what decides which build of torch a node needs. It writes nothing."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path

from clusterctl.node.deadlines import Late, run_within
from clusterctl.node.environments.installed import name_and_version
from clusterctl.node.environments.model import Gpus

_TIMEOUT = 60


def inspect_gpus(root: str) -> Gpus:
    installed = Path(root).expanduser().glob("envs/*/lib/python3*/site-packages/torch-*.dist-info")
    driver, capabilities = _nvidia()
    return Gpus(
        machine=os.uname().machine,
        driver=driver,
        capabilities=capabilities,
        cuda=_cuda_version() if driver else "",
        torch={path.parents[3].name: name_and_version(path)[1] for path in installed},
    )


def _nvidia() -> tuple[str, list[str]]:
    """Nothing, without a driver that works. One before 510 cannot tell the compute capability."""
    for fields in ("driver_version,compute_cap", "driver_version"):
        argv = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            table = run_within(argv, _TIMEOUT).out
        except (OSError, Late):
            break
        if rows := re.findall(r"(?m)^(\d+\.[\d.]+)(?:, (\d+\.\d+))?", table):
            return rows[0][0], sorted({capability for _, capability in rows if capability})
    return "", []


def _cuda_version() -> str:
    """The newest that the driver supports."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return ""
    return f"{version.value // 1000}.{version.value % 1000 // 10}" if version.value else ""
