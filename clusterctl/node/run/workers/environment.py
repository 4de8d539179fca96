"""The environment of a run's processes, put together where they run: on the node, or inside its container."""

from __future__ import annotations

import os

from clusterctl.node.accelerators import DEVICE_VARIABLES
from clusterctl.node.run.model.plan import NodePlan
from clusterctl.node.run.slots import leases, visible_devices
from clusterctl.node.run.workers.activation import activated

# They describe the login that launched the run, which will soon be gone.
_LOGIN_VARIABLES = ("SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_ORIGINAL_COMMAND", "SSH_TTY")


def fixed_variables(plan: NodePlan) -> dict[str, str]:
    """The variables that no launcher may change. Those that choose devices are saved and restored instead."""
    open_to_change = {*plan["defaults"], *plan["prepend"], *DEVICE_VARIABLES}
    return {name: value for name, value in plan["env"].items() if isinstance(value, str) and name not in open_to_change}


def workdir_of(plan: NodePlan) -> str:
    """As the run's processes see it."""
    return plan["container"]["workdir"]["target"] if plan["container"] else plan["workdir"]


def job_environment(plan: NodePlan) -> dict[str, str]:
    """All but the secrets, and what is chosen when the attempt starts."""
    planned = {name: value for name, value in plan["env"].items() if isinstance(value, str)}
    fixed = {name: value for name, value in planned.items() if name not in plan["defaults"]}
    inherited = {name: value for name, value in os.environ.items() if name not in _LOGIN_VARIABLES}
    # The plan has allowed for the login's own variables, but could not know an image's.
    env = {**planned, **inherited, **fixed} if plan["container"] else {**inherited, **planned}
    if plan["container"] and "/" in plan["python"]:
        env["PATH"] = f"{os.path.dirname(plan['python'])}:{env.get('PATH', os.defpath)}"
    if plan["activation"]:
        fixed.pop("PATH", None)  # The job's own PATH is what activation starts from.
        env = {**activated(plan["activation"], env, workdir_of(plan)), **fixed}
    for name, paths in plan["prepend"].items():
        first = [os.path.normpath(os.path.join(workdir_of(plan), os.path.expanduser(path))) for path in paths]
        env[name] = ":".join([*first, *filter(None, [env.get(name)])])
    leased = {name: planned[name] for name in DEVICE_VARIABLES if name in plan["defaults"] and name in planned}
    return visible_devices.settled(env, inherited, leased)


def upload_environment(plan: NodePlan) -> dict[str, str]:
    """For the command that uploads checkpoints. It runs on the host, which lacks a container's folders."""
    if plan["container"]:
        own = {name: value for name, value in plan["env"].items() if name not in (*plan["defaults"], "PATH", "HOME")}
        plan = {**plan, "env": own, "container": None, "activation": None, "prepend": {}}
    # Marked as one of the ranks' processes, it would pass for a sign of life while they hang.
    marks = ("CLUSTERCTL_RUN", "CLUSTERCTL_NODE", leases.VARIABLE)
    return {name: value for name, value in job_environment(plan).items() if name not in marks}
