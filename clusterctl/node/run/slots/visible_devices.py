"""Which devices a run's ranks see, when the lease, Slurm, the login, the job and a launcher all have a say. No I/O."""

from __future__ import annotations

import json
from typing import Mapping

from clusterctl.node.accelerators import DEVICE_VARIABLES, MAKERS, hides_all, ids_in
from clusterctl.node.refusal import Refusal

ACCELERATOR = "CLUSTERCTL_ACCELERATOR"  # The maker of the devices that the run was given. Unset on CPUs.
USE_CPU = "CLUSTERCTL_USE_CPU"
# Followed by the node's first rank, since mpirun can pass the first node's variables on to the others.
_SAVED = "CLUSTERCTL_SAVED_DEVICES_"


def wants_cpu(env: Mapping[str, object]) -> bool:
    return str(env.get(USE_CPU)).lower() in ("1", "true", "yes")


def settled(env: Mapping[str, str], inherited: Mapping[str, str], leased: Mapping[str, str]) -> dict[str, str]:
    """`env` is the job's once its scripts have run, and `leased` has the variable that its lease has set, if any."""
    result = dict(env)
    if (kind := env.get(ACCELERATOR)) not in MAKERS:
        return result
    variables = MAKERS[kind].variables
    if wants_cpu(env):
        del result[ACCELERATOR]
        return {**result, variables[0]: ""}
    if "CLUSTERCTL_SLURM_JOB" in inherited:
        granted = {name: inherited[name] for name in variables if name in inherited}
        result = {**granted, **result}
        _require_within(granted, result, "Slurm gave the run", "Remove it, since Slurm sets it.")
    elif leased:
        result = {**leased, **result}
        granted = dict.fromkeys(variables, leased[variables[0]])
        _require_within(granted, result, "the run has leased", "Set it in the job's 'env' instead, which leases those.")
    # A login that hides them does not mean that the job wants CPUs.
    own = {name: value for name, value in result.items() if value != inherited.get(name)}
    if hides_all(kind, own):
        del result[ACCELERATOR]
    return result


def _require_within(granted: Mapping[str, str], env: Mapping[str, str], how: str, fix: str) -> None:
    for name, value in granted.items():
        if not ids_in(env.get(name, "")) <= ids_in(value):
            raise Refusal(f"the job or a set-up script sets {name}={env[name]}, and {how} only {value}", fix)


def saved(env: Mapping[str, str], first_rank: int) -> dict[str, str]:
    """For a launcher. DeepSpeed numbers the devices from 0 whatever it was given, and accelerate goes by its file."""
    return {**env, f"{_SAVED}{first_rank}": json.dumps({name: env[name] for name in DEVICE_VARIABLES if name in env})}


def restored(env: Mapping[str, str], first_rank: int) -> dict[str, str]:
    """For a rank: as they were before the launcher, and unset if they were unset."""
    if not (before := env.get(f"{_SAVED}{first_rank}")):
        return dict(env)
    kept = {name: value for name, value in env.items() if name not in DEVICE_VARIABLES and not name.startswith(_SAVED)}
    return {**kept, **json.loads(before)}
