"""`accelerate launch` on each node."""

from __future__ import annotations

import os
import re
from typing import Mapping

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.plan import MASTER_PORT, RANK_SHIM, Argument, ProcessSpec
from clusterctl.node.run.planning.launchers.launch_context import LaunchContext, Launcher, options_in
from clusterctl.node.system_files import read

_SPREADING = ("multi_gpu", "use_deepspeed", "use_fsdp", "use_megatron_lm")
# A key of its configuration file, the options that decide the same, and the values that agree with ours.
_CHOICES = {
    "distributed_type": (_SPREADING, r"no|multi_\w+"),
    "mixed_precision": (("mixed_precision",), "no|null"),
    "dynamo_backend": (("dynamo_backend",), "no|null"),
}


def _starts(context: LaunchContext) -> list[ProcessSpec]:
    is_on_cpu = context.accelerator == "cpu"
    if is_on_cpu and re.search(r"--mixed[-_]precision[= ]fp16", " ".join(context.launcher_args)):
        raise Refusal("accelerate cannot use fp16 on CPUs", "Use bf16, or no mixed precision.")
    if re.search(r"--gpu[-_]ids[= ](?!all\b)", " ".join(context.launcher_args)):
        fix = "Set CUDA_VISIBLE_DEVICES in the job's 'env', which leases those."
        raise Refusal("'launcher_args' has --gpu_ids, which could name another run's GPUs", fix)
    # With none of these, and with --cpu too, it starts one process that trains alone, and exits with 0.
    is_spread = context.has_option(*_SPREADING, "config_file")
    argv: list[Argument] = [
        context.python,
        "-m",
        "accelerate.commands.launch",
        f"--num_machines={len(context.workers)}",
        f"--num_processes={context.world_size}",
        f"--machine_rank={context.node_rank}",
        f"--main_process_ip={context.master_for_torchrun}",
        "--main_process_port",
        MASTER_PORT,
        "--rdzv_backend=static",
        "--deepspeed_multinode_launcher=standard",  # The default is pdsh, from the first node.
        *([] if is_spread or context.world_size == 1 else ["--multi_gpu"]),
        # Left out, each costs a warning. Given, it would overrule a configuration file.
        *([] if context.has_option("config_file") else ["--mixed_precision=no", "--dynamo_backend=no"]),
        *context.launcher_args,
        "--no_python",
        RANK_SHIM,
    ]
    return [{"rank": None, "argv": argv, "env": context.inner_torchrun_env}]


def overruled(launcher_args: list[str]) -> list[str]:
    """The keys of accelerate's default file that would have no effect, although the job does not choose otherwise."""
    given = options_in(launcher_args)
    return [key for key, (options, _) in _CHOICES.items() if given.isdisjoint(("config_file", *options))]


def check_default_config(keys: list[str], env: Mapping[str, str]) -> None:
    """It is refused and not obeyed, since each node has its own, and most often only one has any."""
    home = env.get("HF_HOME", os.path.join(env.get("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
    path = os.path.expanduser(f"{home}/accelerate/default_config.yaml")
    text = read(path)
    for key in keys:
        options, plain = _CHOICES[key]
        # It is YAML, or JSON as write_basic_config leaves it.
        found = re.search(rf"""(?m)^[^#\n]*?\b{key}["']?: *["']?(\w+)""", text)
        if found and not re.fullmatch(plain, found[1], re.IGNORECASE):
            raise Refusal(
                f"{path} has {key}: {found[1]}, which this launch would ignore",
                f"To use that file, put it beside your code and add --config_file to 'launcher_args'. "
                f"Or choose there with --{options[0]}.",
            )


LAUNCHER = Launcher(
    _starts,
    modules=("torch", "accelerate"),
    planned_options=(
        "num_machines", "num_processes", "machine_rank", "main_process_ip", "main_process_port", "cpu", "max_restarts",
        "deepspeed_multinode_launcher", "deepspeed_hostfile", "m", "module",
    ),
    needs_even_nodes=True,
)  # fmt: skip
