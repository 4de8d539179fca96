"""Whether a job's torch can use the devices that it is given. Where it cannot, most programs quietly take the CPU."""

from __future__ import annotations

import functools
from typing import Mapping

from clusterctl.node.accelerators import MAKERS
from clusterctl.node.deadlines import run_within
from clusterctl.node.imports import imports_of
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.slots.visible_devices import ACCELERATOR, USE_CPU

_ON_TORCH = {"torch", "accelerate", "colossalai", "deepspeed", "lightning", "pytorch_lightning", "transformers", "trl"}
# Beside one of these, torch may be there only to load the data.
_OTHER_FRAMEWORKS = {"cupy", "flax", "jax", "keras", "mindspore", "paddle", "tensorflow"}
_SECONDS = 300
_MARK = "clusterctl-torch "
# init() says why, where is_available() only says no. It makes no context, so it takes nothing from another's run.
_PROGRAM = f"""
import importlib, importlib.util, sys
if importlib.util.find_spec("torch"):
    import torch
    try:
        if sys.argv[1] == "ascend":
            importlib.import_module("torch_npu")
        runtime = torch.npu if sys.argv[1] == "ascend" else torch.cuda
        if not runtime.is_available():
            runtime.init()
            raise RuntimeError("it finds none")
    except Exception as error:
        print("\\n{_MARK}" + torch.__version__, " ".join(str(error).split())[:400], flush=True)
"""


@functools.lru_cache(maxsize=None)
def computes_with_torch(script: str) -> bool:
    packages = {module.partition(".")[0] for module in imports_of(script, ())["modules"]}
    return bool(packages & _ON_TORCH) and not packages & _OTHER_FRAMEWORKS


def refusal_of(python: str, env: Mapping[str, str]) -> Refusal | None:
    """None also for a torch that is missing or cannot be imported, which no program survives."""
    kind = env[ACCELERATOR]
    output = run_within([python, "-c", _PROGRAM, kind], _SECONDS, env).out
    if _MARK not in output:
        return None
    version, _, reason = output.rpartition(_MARK)[2].partition("\n")[0].partition(" ")
    shown = "".join(f", with {name}={env[name]}" for name in MAKERS[kind].variables if name in env)
    return Refusal(
        f"torch {version} under {python} cannot use the run's {kind} devices{shown}: {reason}",
        "Install a build of torch that suits the driver, or mend the driver. "
        f"To run on CPUs on purpose, set {USE_CPU}: true in the job's 'env'.",
    )
