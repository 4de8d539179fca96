"""Reports the versions of an environment, imports what the job imports, and starts each accelerator.

It reports each step before trying it, so that a hang or a crash is blamed on the right one.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
from typing import Any


def report(**facts: Any) -> None:
    os.write(1, f"\nclusterctl-doctor {json.dumps(facts)}\n".encode())


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"[:400]


def packages() -> dict[str, str]:
    """Of two by one name, the first on the path is the one that is imported."""
    found: dict[str, str] = {}
    for each in importlib.metadata.distributions():
        about = each.metadata
        if about and about["Name"]:
            found.setdefault(re.sub(r"[-_.]+", "-", about["Name"]).lower(), about["Version"])
    return found


def try_imports(modules: list[str]) -> None:
    failed: dict[str, str] = {}
    for module in modules:
        if module.partition(".")[0] not in failed:
            report(trying=f"import {module}")
            try:
                importlib.import_module(module)
            except BaseException as error:  # A module may well call sys.exit.
                failed[module] = described(error)
                report(failed_imports=failed)


def start_devices(kind: str) -> None:
    import torch

    if kind == "ascend":
        importlib.import_module("torch_npu")
    name = "npu" if kind == "ascend" else "cuda"
    runtime = getattr(torch, name)
    runtime.init()  # Where is_available() only says no, this says why.
    for index in range(runtime.device_count()):
        if torch.ones(8, device=f"{name}:{index}").sum().item() != 8:
            raise RuntimeError(f"device {index} cannot count to 8")
    report(devices=runtime.device_count())


def nccl_version() -> str | None:
    try:
        return ".".join(map(str, sys.modules["torch"].cuda.nccl.version()))
    except Exception:
        return None  # No torch, or a build without it.


def main(modules: list[str], accelerator: str | None) -> None:
    report(python=platform.python_version(), executable=sys.executable, packages=packages())
    try_imports(modules)
    if accelerator and importlib.util.find_spec("torch"):
        report(trying="devices")
        try:
            start_devices(accelerator)
        except Exception as error:
            report(device_problem=described(error))
    if version := nccl_version():
        report(nccl=version)
    report(trying=None)
    os._exit(0)  # A module's threads must not hold up the answer.


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
